// The rows of a declared summary: it loads what is chosen, and keeps it current.

import { allChosen, bind, choose, chosen, MAX_COMPARED } from "../address.js";
import { RangePicker } from "../charts/range-picker.js";
import { explain, get } from "../data/api.js";
import { rowsToCsv } from "../data/csv.js";
import { Loader } from "../data/loader.js";
import {
  fieldsOf,
  groupOf,
  MAX_DOWNLOADED,
  MAX_POINTS,
  readAll,
  readGroup,
  readLine,
  readPage,
  select,
} from "../data/rows.js";
import { byId, prose, saveCsv, setChildren, setText, showText } from "../dom.js";
import { number } from "../format.js";
import { RowsChart } from "./rows-chart.js";
import { showControls } from "./rows-controls.js";
import { rowsTable } from "./rows-table.js";

/** @import { Query } from "../data/api.js" */
/** @import { Job } from "../data/jobs.js" */
/** @import { Group, Point } from "../data/rows.js" */

/**
 * @typedef {object} Shown
 * @property {Api.Job} job
 * @property {string} measure
 * @property {Query} query
 * @property {Api.Responses["rows"]} page
 * @property {{ group: Group, points: Point[], isCut: boolean }[]} lines
 */

const PAGE_SIZE = 12;

export class RowsPanel {
  #picker = new RangePicker("rows-");
  #sort = bind(byId("sort", HTMLSelectElement), "sort");
  #chart = new RowsChart((range) => this.#picker.pick(range));
  #download = byId("download-rows", HTMLButtonElement);
  /** @type {Loader<Shown>} */
  #loader = new Loader(() => this.#show());
  /** The tokens of the pages up to the one shown. */
  #tokens = [""];
  /** @type {string[]} The groups in the chart while none is chosen. */
  #firstGroups = [];
  /** What those two belong to. */
  #selection = "";
  #redraw = () => {};

  constructor() {
    this.#download.addEventListener("click", () => this.#save());
    byId("previous-rows").addEventListener("click", () => this.#turn(this.#tokens.slice(0, -1)));
    byId("next-rows").addEventListener("click", () => {
      const token = this.#loader.value?.page.next_page_token;
      if (token && !this.#loader.isLoading) this.#turn([...this.#tokens, token]);
    });
  }

  /** @param {string[]} tokens */
  #turn(tokens) {
    if (tokens.length > 0) this.#tokens = tokens;
    this.#redraw();
  }

  /** @param {string} name @param {Job | undefined} table */
  draw(name, table) {
    this.#redraw = () => this.draw(name, table);
    const { range, preset, utc } = this.#picker.choice();
    const choice = {
      name,
      range,
      preset,
      where: allChosen("where"),
      sort: this.#sort.value,
      measure: chosen("measure"),
    };
    if (JSON.stringify(choice) !== this.#selection)
      [this.#selection, this.#tokens, this.#firstGroups] = [JSON.stringify(choice), [""], []];
    if (this.#loader.value && this.#loader.value.job.name !== name) {
      this.#loader.value = undefined;
      this.#show();
    }
    const version = table?.inputs.map(({ position }) => position);
    this.#loader.want([choice, utc, this.#tokens, allChosen("group")], version, (signal) => this.#read(choice, signal));
  }

  /**
   * @param {Parameters<typeof select>[1] & { name: string, sort: string, measure: string }} choice @param {AbortSignal} signal
   * @returns {Promise<Shown>}
   */
  async #read(choice, signal) {
    const job = /** @type {Api.Job} */ ((await get("jobs", { name: choice.name }, signal)).jobs[0]);
    const measures = fieldsOf(job, "MEASURE").map(({ name }) => name);
    const measure = measures.includes(choice.measure) ? choice.measure : (measures[0] ?? "");
    showControls(job, measure);
    const token = this.#tokens.at(-1) ?? "";
    // A token belongs to its query, which a newer row would change under a preset.
    const query = (token && this.#loader.value?.query) || (await select(job, choice, signal));
    const page = await readPage(
      { ...query, page_size: PAGE_SIZE, page_token: token },
      { sort: choice.sort, measure },
      signal,
    );
    const onPage = page.rows.map((row) => JSON.stringify(groupOf(job, row)));
    this.#firstGroups = [...new Set([...this.#firstGroups, ...onPage])].slice(0, MAX_COMPARED);
    const texts =
      allChosen("group").length > 0 ? allChosen("group").slice(0, MAX_COMPARED) : this.#firstGroups.toSorted();
    const groups =
      fieldsOf(job, "WINDOW").length > 0 ? texts.map((text) => readGroup(job, text)).filter((group) => !!group) : [];
    const lines = await Promise.all(
      groups.map(async (group) => ({ group, ...(await readLine(job, query, group, measure, signal)) })),
    );
    return { job, measure, query, page, lines };
  }

  #show() {
    const { value: shown, problem } = this.#loader;
    const hasRows = (shown?.page.rows.length ?? 0) > 0;
    const nothing = problem
      ? `The rows cannot be read: ${problem}.`
      : shown
        ? "No rows for this choice yet."
        : "Loading…";
    const compared = shown?.lines.map(({ group }) => JSON.stringify(group)) ?? [];
    const compare = (/** @type {string[]} */ group) => choose({ group });
    setChildren(
      byId("rows"),
      shown && hasRows ? rowsTable(shown.job, shown.page.rows, compared, compare) : prose("placeholder", nothing),
    );
    const isCut = shown?.lines.some((line) => line.isCut);
    showText(
      byId("rows-note"),
      isCut ? `The chart has the newest ${number(MAX_POINTS)} windows of each group, at most.` : "",
    );
    setText(byId("rows-caption"), shown?.job.fields.find(({ name }) => name === shown.measure)?.expression ?? "");
    setText(byId("rows-position"), `Page ${number(this.#tokens.length)}`);
    byId("rows-pager").hidden = this.#tokens.length === 1 && !shown?.page.next_page_token;
    byId("previous-rows").ariaDisabled = String(this.#tokens.length === 1);
    byId("next-rows").ariaDisabled = String(!shown?.page.next_page_token);
    this.#download.disabled = !hasRows;
    const { range, utc } = this.#picker.choice();
    const drawn = this.#chart.show(shown, utc);
    this.#picker.show(range ? undefined : drawn && { ...drawn, utc });
  }

  async #save() {
    const shown = this.#loader.value;
    if (!shown || this.#download.ariaBusy) return;
    this.#download.ariaBusy = "true";
    try {
      const rows = await readAll(shown.query, new AbortController().signal);
      if (rows) saveCsv(`${shown.job.name}.csv`, rowsToCsv(shown.job.fields, rows));
      else
        showText(
          byId("rows-note"),
          `That is over ${number(MAX_DOWNLOADED)} rows. Choose fewer, or use rekap summaries --format csv.`,
        );
    } catch (error) {
      showText(byId("rows-note"), `The download failed: ${explain(error)}.`);
    }
    this.#download.ariaBusy = null;
  }
}
