// Why a call ended as it did, and what it waited for, in plain words.

import { duration } from "../lib/format.js";

const OUTCOMES = {
  running: "Under way.",
  cancelled: "Called off before it had finished.",
  interrupted: "Its server stopped before it had finished.",
  deadline: "Dropped when its time ran out.",
  outrun: "Dropped, since another endpoint answered first.",
  unreachable: "No connection could be made.",
  dropped: "The connection closed before any reply.",
  rate_limited: "The provider refused it as over its rate limit (429).",
  server_error: "The provider had an error.",
  bad_key: "The provider refused the server’s API key.",
  no_credit: "The account at the provider has no credit left.",
  rejected: "The provider rejected the request.",
  denied: "The provider denied access to this model or address.",
  context_overflow: "The prompt was too long for the model.",
  botched: "The provider could not parse what its own model wrote.",
  stalled: "The model went silent.",
  too_slow: "Dropped, since it wrote too slowly for the deadline.",
  cut: "The reply broke off before its end.",
  empty: "The reply was empty.",
  filtered: "The provider’s content filter blocked it.",
  timeout: "It did not answer in time.",
  too_large: "Its result was too large.",
  tool_error: "The tool answered with an error.",
};
const WAITS = {
  rate_limit: "for the provider’s rate limit",
  queue: "for a free place on the endpoint",
  retry: "before trying the endpoint again",
  cache: "for another call to fill the prompt cache",
};

export function hasFailed(call) {
  return !["ok", "running"].includes(call.status);
}

/** Nothing for a call that was sent at once and answered. */
export function causes(call) {
  const sentences = [];
  if (call.choice === "failover") sentences.push("It was sent because an earlier try had failed.");
  if (call.choice === "hedge") sentences.push(call.reason);
  if (call.waited_for)
    sentences.push(`It waited ${duration(call.waited_s)} ${WAITS[call.waited_for] ?? "to be sent"}.`);
  if (call.use?.failure) sentences.push(`No result: ${call.use.failure}`);
  else if (call.status !== "ok") sentences.push(OUTCOMES[call.status] ?? `It failed (${call.status}).`);
  if (call.estimated && call.status !== "running")
    sentences.push("No usage was reported, so its cost is an estimate.");
  return sentences.join(" ");
}
