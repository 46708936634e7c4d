// The members of a report that the page draws. It is the same report that `--json` prints.

export type Verdict = "verified" | "incomplete" | "failed";

export interface Report extends Partial<Placed>, Partial<Audited> {
  verdict: Verdict;
  reason: string;
  checks: Check[];
  warnings: string[];
  log?: SignedLog;
  witnesses?: Witness[];
  /** Those of a capsule's signers that the log has registered. */
  producers?: { key: string }[];
  fork?: object;
  capsule_id?: string;
  capsules?: Supplied[];
}

export interface Check {
  name: string;
  title: string;
  status: "passed" | "failed" | "not_checked";
  detail: string;
}

export interface SignedLog {
  origin: string;
  size: number;
  root: string;
  vkey: string;
}

export interface Witness {
  name: string;
  vkey: string;
  size: number | null;
  time: number | null;
  counts: boolean;
  trouble: string | null;
}

/** Of a capsule that was found in the log, and did not fail. */
export interface Placed {
  entry: number;
  logged_at: number;
  signers: { key: string; accepted: boolean }[];
  path: { start: number; end: number }[];
  relation: string | null;
  ancestors: Relative[];
  ancestors_checked: number;
  chain_continues: boolean;
  children: Relative[];
  superseded_by: string | null;
}

export interface Listed {
  capsule_id: string;
  entry: number;
}

export interface Relative extends Listed {
  verdict: Verdict;
  reason: string;
  relation: string | null;
  outcome: { group: string; label: string; phrase: string } | null;
}

export interface Audited {
  counts: Record<string, number>;
  verdict_classes: Record<string, number>;
  open_items: Listed[];
  withheld: Listed[];
}

/** A capsule that the reader gave. */
export interface Supplied {
  where: string;
  ok: boolean;
  findings: { severity: string; detail: string }[];
}
