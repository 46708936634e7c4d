// Naming what a verdict is about.
import { recordAt, valueIn } from "../address.js";
import { h } from "../dom.js";
import { counted, number, tamed } from "../words.js";

/** @import { Child } from "../dom.js" */
/** @import { Subject } from "../page.js" */
/** @import { Report } from "../report.js" */

/** @param {string} name */
export const quote = (name) => ["“", h("bdi", tamed(name)), "”"];

/** @param {File[]} files @returns {Child} */
export function fileNames(files) {
  const names = files.slice(0, 3).map(({ name }, at) => [at > 0 && ", ", quote(name)]);
  const more = files.length > 3 && ` and ${number(files.length - 3)} more`;
  return [files.length > 1 && `${counted(files.length, "file")}: `, names, more];
}

/** @param {Subject} subject @param {Report} [report] @returns {Child} */
export function nameOf({ files, link, kept, disclosed }, report) {
  const also = disclosed && ", with the value that you gave";
  if (files) return [files.length === 1 && "The file ", fileNames(files), also];
  if (link) return ["The link ", quote(link), also];
  const id = report?.capsule_id ?? (recordAt(location.href)?.id || valueIn("id"));
  if ((valueIn("audit") === "1" || (kept && !id)) && !report?.capsule_id) return "The whole log";
  if (!/^[0-9a-f]{64}$/.test(id)) return id && [/^\d+$/.test(id) ? `Entry ${id}` : quote(id), also];
  const entry = report?.entry === undefined ? "Record" : `Entry ${number(report.entry)}, record`;
  return [`${entry} ${id.slice(0, 12)}…`, also];
}
