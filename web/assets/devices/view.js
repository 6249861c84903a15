// The devices' view: their list, and the history, readings and ranking beside it.

import { chosenDevices } from "../address.js";
import { HistoryPanel } from "./history-panel.js";
import { DeviceList } from "./list.js";
import { ReadingsPanel } from "./readings.js";
import { WorstPanel } from "./worst.js";

/** @import { Feed } from "../data/feed.js" */

const COMPARED_AT_FIRST = 3;

export class DevicesView {
  #feed;
  #list;
  #readings = new ReadingsPanel();
  #worst = new WorstPanel();

  /** @param {Feed} feed */
  constructor(feed) {
    this.#feed = feed;
    this.#list = new DeviceList(feed, () => this.#compared());
    this.history = new HistoryPanel(feed);
  }

  #compared() {
    const devices = chosenDevices();
    return devices.length > 0
      ? devices
      : this.#feed.fleet
          .all()
          .slice(0, COMPARED_AT_FIRST)
          .map(({ id }) => id);
  }

  draw() {
    const { fleet, jobs } = this.#feed;
    this.#list.draw();
    this.history.draw(this.#compared());
    this.#readings.draw(this.#compared(), fleet);
    const table = jobs.find(({ kind, name }) => kind === "table" && name === "");
    this.#worst.draw(
      this.history.plan,
      table?.inputs.map(({ position }) => position),
    );
  }
}
