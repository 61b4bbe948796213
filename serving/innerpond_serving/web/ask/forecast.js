// What a question is likely to cost and how long it will take, shown before anything is spent.

import { call } from "../lib/api.js";
import { fill, h, notice, smallPrint } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { roughUsd, usd } from "../lib/money.js";

function expectation({ usd: cost, seconds, is_open_ended }, model) {
  const opening = model === "innerpond/auto" ? "If it holds a debate, expect" : "Expect";
  const price = cost > 0 ? `about ${roughUsd(cost)}` : "no charge";
  const time = seconds !== null && [" and ", h("b", {}, `about ${duration(seconds)}`)];
  return h(
    "p",
    {},
    `${opening} `,
    h("b", {}, price),
    time,
    is_open_ended ? ", or more if there is much to check." : ".",
  );
}

function limits(forecast, asked) {
  let ending = ".";
  if (forecast.is_lowered_by_key) {
    ending = ", which is as much of your spending limit as one debate may take now.";
  } else if (asked.max_cost_usd > Number(forecast.max_cost_usd) || asked.deadline_s > forecast.deadline_s) {
    ending = ", as this server allows no more.";
  }
  return smallPrint(
    `It stops at ${usd(forecast.max_cost_usd)} or ${duration(forecast.deadline_s)}`,
    ending,
    forecast.seconds === null && " This forecast is rough, and has no time, as no model has been called yet.",
  );
}

function shortage({ short_of, full_cap_usd, is_lowered_by_key }) {
  if (short_of === "deadline") return notice("It will be cut down to meet this deadline.");
  if (short_of !== "budget") return null;
  if (is_lowered_by_key) return notice("It will be cut down to fit what is left of your spending limit.");
  const enough = full_cap_usd ? ` A cap of about ${roughUsd(full_cap_usd * 1.1)} would allow all of it.` : "";
  return notice(`It will be cut down to fit this price.${enough}`);
}

export class Forecast {
  element = h("div.forecast", { role: "status" });
  #asking = new AbortController();

  abandon() {
    this.#asking.abort();
  }

  /** False if a newer forecast has taken its place. Throws what starting the request would. */
  async update(buildRequest) {
    this.abandon();
    this.#asking = new AbortController();
    try {
      const body = buildRequest();
      const forecast = await call("page/forecast", { body, signal: this.#asking.signal });
      fill(
        this.element,
        expectation(forecast, body.model),
        limits(forecast, body.innerpond),
        shortage(forecast),
        forecast.notes.map(notice),
      );
      return true;
    } catch (error) {
      if (error.name === "AbortError") return false;
      fill(this.element);
      throw error;
    }
  }
}
