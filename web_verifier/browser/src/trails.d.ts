// Trails, as `capsuleverify.present` words them: on a permalink, and in Explore.
import type { Verdict } from "./report.js";

/** What the capsules of one action say, which is not whether they were verified. */
export interface Trail {
  summary: string;
  label: string;
  /** The class that colours the label. */
  group: string;
  human: string;
  findings: string[];
  cannot_tell: string[];
  /** If it is proved that nothing came later, a sentence that says so. */
  as_of: string;
  steps: Step[];
  related: Related[];
}

/** A record outside the trail that is linked to the one in question. */
export interface Related {
  capsule_id: string;
  entry: number;
  /** How it stands to that record, to follow "Entry 7". */
  how: string;
  /** What it says, or why that is not told. */
  says: string;
}

export interface Step {
  capsule_id: string;
  entry: number;
  time: string;
  group: string;
  label: string;
  phrase: string;
  notes: string[];
  /** It is the capsule that the reader asked about. */
  here: boolean;
  verdict: Verdict;
  reason: string;
  /** Who signed it, by the names that the log gives them. */
  signed: string;
  /** What is worth knowing, and is no warning. */
  asides: string[];
}

/** A query, named as in the address and as the command's options are. `q` is the search box. */
export type Terms = Partial<Record<TermName, string>>;
export type TermName =
  | "q"
  | "action"
  | "capsule"
  | "agent"
  | "operator"
  | "effect"
  | "state"
  | "human"
  | "finding"
  | "from"
  | "to";

/** The trails that match a query, among the entries read so far. */
export interface Found {
  trails: number;
  capsules: number;
  /** The first of them, newest first. */
  rows: Row[];
  /** A trail with no readable time is counted here, and is in no period of the chart. */
  states: Record<string, number>;
  /** By human decision, by finding, and by any state that the chart lacks. */
  counts: Count[];
  chart: { periods: string[]; series: Series[] };
  /** What the search box's text may mean. The rows are those of the first. */
  choices: { label: string; terms: Terms; trails: number }[];
  /** The values that each filter can take, with their labels. */
  options: Partial<Record<TermName, [value: string, label: string][]>>;
  /** The same query, for a terminal. */
  command: string;
}

export interface Row {
  capsule_id: string;
  action: string;
  summary: string;
  label: string;
  group: string;
  findings: string[];
  capsules: number;
  /** The first of them. */
  steps: Step[];
}

export interface Count {
  term: TermName;
  value: string;
  label: string;
  trails: number;
}

export interface Series {
  state: string;
  name: string;
  group: string;
  counts: number[];
}
