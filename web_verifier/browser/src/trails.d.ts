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
  /** Raw values that came with the link or the file, each checked against its digest. */
  values: Value[];
}

/** One value, however many of the trail's digests it is behind. All of it is text. */
export interface Value {
  title: string;
  /** A value that is no object or list has one field, with no label. */
  fields: [label: string, text: string][];
  /** What the trail says of it, such as that a human approved this very input. */
  notes: string[];
  /** The steps that hold a digest of it. */
  entries: number[];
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

/** The values of Explore's controls. `q` is the search box, and the filters are the command's. */
export type Terms = Record<string, string[]>;

/** A link to a question that differs from this one. */
export interface Change {
  label: string;
  /** The controls that it sets. An empty list clears one. */
  terms: Terms;
  trails: number | null;
}

/** The answer to a query, among the entries read so far. See `present/found.py`. */
export interface Found {
  heading: string;
  /** Those that are certain to match, and the first of them, newest first. */
  trails: number;
  capsules: number;
  rows: Row[];
  /** The others that might match. */
  possible: number;
  possible_rows: Row[];
  unread: Unread | null;
  chart: { periods: Change[]; series: Series[]; caption: string };
  /** By human decision, and by finding. */
  counts: Change[];
  other_readings: Change[];
  near_misses: Change[];
  controls: Control[];
  /** The fields that each row has. */
  columns: string[];
  action_ids: string[];
}

/** The records of the answer that have no text. */
export interface Unread {
  summary: string;
  listed: { capsule_id: string; label: string; why: string }[];
  more: number;
  /** The label of the control that accepts takedowns, if there are any. */
  offer: string;
  accepted: boolean;
}

export interface Control {
  term: string;
  title: string;
  options: [value: string, label: string][];
  /** How many rarer names the log has. */
  more: number;
}

export interface Row {
  capsule_id: string;
  action: string;
  summary: string;
  label: string;
  group: string;
  findings: string[];
  /** Those of the columns in which it has something, or should. */
  fields: [name: string, value: string, missing: boolean][];
  capsules: number;
  /** The first of them. */
  steps: Step[];
}

export interface Series {
  state: Change;
  group: string;
  counts: number[];
}
