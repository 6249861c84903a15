// The newest records that were not counted, each with its reason.

import { pages } from "../data/api.js";
import { badge, element, prose } from "../dom.js";
import { time } from "../format.js";

export const NEWEST_RECORDS = 10;
const SHOWN_CHARACTERS = 240;

/** @param {Api.SetAsideRecord} record */
const timeOf = (record) => Date.parse(record.set_aside_time ?? "") || 0;

/** @param {Api.SetAsideRecord[]} records */
export function newestFirst(records) {
  return records.toSorted((a, b) => timeOf(b) - timeOf(a) || Number(b.origin_offset) - Number(a.origin_offset));
}

/** @param {string} name @param {string} reason @param {number} tail in offsets @param {AbortSignal} signal */
export async function readNewest(name, reason, tail, signal) {
  const records = [];
  for await (const page of pages("set-aside", { name, reason, tail }, signal)) records.push(...page.records);
  return newestFirst(records);
}

/** @param {Api.SetAsideRecord[]} records @param {boolean} utc */
export const recordList = (records, utc) => element("ul", "records", ...records.map((record) => item(record, utc)));

/** @param {Api.SetAsideRecord[]} records @param {string} reason @param {boolean} utc */
export function setAsideCard(records, reason, utc) {
  const all = "`rekap set-aside` lists them all.";
  if (records.length === 0)
    return [prose("placeholder", reason ? `None of the newest records is ${reason}. ${all}` : "Nothing is set aside.")];
  return [recordList(records, utc), records.length === NEWEST_RECORDS && prose("muted", all)];
}

/** @param {Api.SetAsideRecord} record @param {boolean} utc */
function item(record, utc) {
  const origin = `${record.origin_topic}, partition ${record.origin_partition}, offset ${record.origin_offset}`;
  const value =
    record.decoded_value || new TextDecoder().decode(Uint8Array.from(atob(record.value), (byte) => byte.charCodeAt(0)));
  const isCut = record.value_truncated || value.length > SHOWN_CHARACTERS;
  return element(
    "li",
    "",
    element(
      "p",
      "",
      badge(record.reason === "invalid" ? "bad" : "warn", record.reason),
      element("bdi", "name", record.device_id),
      element("bdi", "", record.detail),
    ),
    element("code", "", value.slice(0, SHOWN_CHARACTERS) + (isCut ? "…" : "")),
    element("small", "", record.set_aside_time ? `${time(timeOf(record), "second", utc)} · ${origin}` : origin),
  );
}
