// Every message between the page and the worker. `capsuleverify.present.page` is the other end.
import type { Report, Verdict } from "./report.js";
import type { Change, Found, Row, Terms, Trail } from "./trails.js";

export type ToWorker =
  | { kind: "request"; request: Request; parts: RuntimeParts; sharing?: Sharing }
  /** Start Python as a helper, and say when it is ready. */
  | { kind: "help"; parts: RuntimeParts }
  | Task
  | Reply<Download | Pickle>
  /** Fetch nothing more for the request in hand, and answer with what is known. */
  | { kind: "interrupt" };

export type FromWorker =
  | { kind: "started" }
  | { kind: "ready" }
  | { kind: "progress"; progress: Progress }
  | Wanted
  | Task
  | Reply<Pickle>
  | { kind: "partial"; answer: Answer }
  | { kind: "answer"; answer: Answer }
  | { kind: "failure"; message: string };

/** The page fetches, since it can start before the worker does, and go on while that is busy. */
export type Wanted = { kind: "download"; ticket: number; url: string; limit: number };

/** Part of a scan. It comes from the first worker, and the page passes it on to any. */
export type Task = { kind: "task"; ticket: number; task: Pickle };

type Pickle = Uint8Array<ArrayBuffer>;

/** What came of the download or the task with this ticket. */
type Reply<T> = { kind: "reply"; ticket: number; reply: T };

/** As in `capsuleverify.ports.Executor`. Without it, the first worker scans alone. */
export type Sharing = { width: number; least: number };

/** A body, or else the trouble in words that follow the URL. */
export interface Download {
  trouble: string;
  body?: Uint8Array<ArrayBuffer>;
  missing?: boolean;
  tooLarge?: boolean;
}

/** What the page has downloaded, checked against its hash and unpacked. */
export type RuntimeParts = [wasm: WebAssembly.Module, python: ArrayBuffer];

export interface Progress {
  task: string;
  done?: number;
  total?: number;
  /** Whether the numbers count bytes. */
  bytes?: boolean;
}

export type Request =
  CheckRequest | BadgeRequest | ExploreRequest | FollowUp | SortRequest | ValidateRequest;

export interface AboutLog {
  url: string;
  memory: Memory;
  /** A key or a policy. */
  pasted: string;
  /** That key was given for something else, so it counts only if it names this log. */
  left_over: boolean;
  /** The time, for a printable report. The core has no clock. */
  now: string;
}

/** With no files or link, it asks about what `url` names. */
export interface CheckRequest extends AboutLog {
  files?: GivenFile[];
  /** A pasted link that is not to one of our pages. */
  link?: string;
  /** Capsules and values, as a link has them, in place of any that `url` has. */
  show?: string;
  /** What a receipt among the files is for, in hex. */
  leaf?: string;
  /** Earlier reports or checkpoints, which the log must extend. */
  kept_reports?: GivenFile[];
  /** Private values. Each is named after the digest that it should match. */
  disclosed?: GivenFile[];
  full_chain?: boolean;
  /** The files should hold all that their signers logged. */
  complete?: boolean;
}

/** It has no place for anything that the reader has saved. */
export interface BadgeRequest {
  /** The link to a record. */
  badge: string;
}

/** What a badge tells the page around it. See `present/badge.py`. */
export interface Posted {
  verdict: Verdict | "unable";
  code: string;
  capsule_id: string | null;
  log: string | null;
  key: string | null;
  outcome: string;
  human: string;
  findings: string[];
  complete: boolean;
}

/** Read what is new in the log, and answer a query. The worker keeps what it has verified. */
export interface ExploreRequest extends AboutLog {
  explore: Terms;
  /** An earlier answer's `kept`, to go on from in place of what the worker holds. */
  kept?: string;
  rows: number;
}

/** More about the last query's answer. */
export type FollowUp =
  | { follow_up: "rows"; start: number; rows: number; possible: boolean }
  | { follow_up: "csv" | "ledger" | "report" }
  /** The reader's ledger and values, for every later query. The last `added` of them are new. */
  | { follow_up: "files"; files: GivenFile[]; added: number };

/** What is this text, and what are these files? See `present/given.py`. */
export interface SortRequest {
  sort: string;
  /** The start of each is enough. */
  files: GivenFile[];
  wanted?: string;
}

export type Role = "evidence" | "addition" | "kept" | "read";

export interface Sorted extends Record<"log" | "record" | "bundle" | "key" | "leaf", string> {
  audit: boolean;
  linked: string[] | null;
  show: string | null;
  as_file: Role | null;
  roles: Role[];
}

export interface ValidateRequest {
  validate: "producers" | "services";
  text: string;
}

export interface GivenFile {
  name: string;
  /** Base64. */
  data: string;
}

export interface Memory {
  /** Keys and policies, by the log's address. */
  saved: Record<string, string>;
  /** Checkpoints, and the evidence of forks. */
  seen: Record<string, string | object>;
  /** The producers and services that are asked of each log. */
  required: Record<string, { producers?: string; services?: string }>;
  /** For what is of no log of ours. */
  producers: string;
  services: string;
}

export interface Answer {
  /** The request was unusable, and there is no report. */
  error?: string;
  report?: Report;
  sorted?: Sorted;
  badge?: { posted: Posted; outcome: string; group: string; cautions: string[] };
  /** What the reader was sent beyond what the log shows, and the capsules that it is about. */
  carried?: { show: string | null; members: string[] } | null;
  /** The one thing that is missing, and whom to ask for it. */
  needs?: { want: string; question: string; advice: string } | null;
  /** What the log holds that the files do not. */
  left_out?: string;
  /** A private value failed, and the record did not. */
  only_the_value?: boolean;
  /** What became of each private value. */
  compared?: string[];
  not_shown?: [heading: string, why: string];
  /** What the files held, in a few words. */
  contents?: string;
  /** The pages at which the reader's witnesses would check this log. */
  verifiers?: [name: string, url: string][];
  /** The trouble is with the host or the network. */
  may_pass?: boolean;
  /** What the verdict means, in a sentence or two. */
  meaning?: string;
  /** The capsule is not in the log yet, so a later try may settle it. */
  not_yet?: boolean;
  card?: Card | null;
  trail?: Trail | null;
  panels?: Panel[];
  found?: Found | null;
  /** A query in words, each of its conditions, and the same query for a terminal. */
  about?: string;
  conditions?: Change[];
  command?: string;
  private_log?: boolean;
  /** It is, and the reader has given no ledger. */
  lacks_texts?: boolean;
  /** The files are evidence, and not a ledger or values. */
  for_verify?: boolean;
  /** The query did not read to the end of the log. */
  cut_short?: boolean;
  /** All that a query has verified so far, for the page to store. Absent if nothing is new. */
  kept?: string | null;
  /** What a follow-up asked for: more rows, or the text of a file. An audit comes with its file. */
  rows?: Row[];
  file?: string | null;
  name?: string;
  /** The capsule, and an evidence file, as JSON text. */
  raw?: string | null;
  evidence?: string | null;
  /** The log's address. */
  log?: string | null;
  trust?: TrustUsed;
  seen?: Memory["seen"];
  /** The names in `seen` that keep the report's fork. */
  fork_kept?: string[];
}

export interface TrustUsed {
  source?: "pasted" | "saved" | "link" | "host";
  text?: string;
  /** The address under which a key is saved for this log. */
  place?: string | null;
  conflict?: string;
  /** Where the key came from, as a sentence. */
  said?: string;
  /** The name in `Memory.required` for this log, and the lists that were used. */
  scope?: string;
  producers?: string;
  services?: string;
}

export interface Card {
  /** The class that colours the label. */
  group: string;
  label: string;
  sentence: string;
  time: string;
  cautions: string[];
  sections: [title: string, rows: [label: string, value: string][]][];
  assurance: [of: string, claimed: string, derived: string][];
}

/** Anything else that the core has to say. The page draws it without knowing its kind. */
export interface Panel {
  title: string;
  text: string[];
  cautions: string[];
  rows: [label: string, value: Cell][];
  table: { headings: string[]; lines: Cell[][] } | null;
  parts: Panel[];
}

export type Cell = string | { text: string; capsule_id: string };
