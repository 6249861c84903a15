// The latest result of each check of the contract.

import { badge, element, prose } from "../dom.js";
import { time } from "../format.js";

/** @param {Api.Check[]} checks @param {boolean} utc */
export function checksCard(checks, utc) {
  return [element("ul", "checks", ...checks.map((check) => item(check, utc)))];
}

/** @param {Api.Check} check @param {boolean} utc */
function item(check, utc) {
  const checked = check.check_time && `checked ${time(Date.parse(check.check_time), "second", utc)}`;
  return element(
    "li",
    "",
    element("h3", "", check.name.replaceAll("-", " "), verdict(check)),
    prose("", check.measured),
    element("small", "", [check.limit && `Limit: ${check.limit}`, checked].filter(Boolean).join(" · ")),
    check.next_step !== "" && prose(check.verdict === "VERDICT_FAIL" ? "notice bad" : "notice", check.next_step),
    ...check.warnings.map((warning) => prose("notice warn", warning)),
  );
}

/** @param {Api.Check} check */
function verdict(check) {
  if (check.verdict === "VERDICT_PASS") return badge("good", "Pass");
  if (check.verdict === "VERDICT_FAIL") return badge("bad", "Fail");
  return check.check_time ? badge("warn", "Unknown") : badge("plain", "Not run yet");
}
