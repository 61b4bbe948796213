// The debates that wait for their turn.

import { card, empty, h, table } from "../lib/dom.js";
import { counted, duration, when } from "../lib/format.js";
import { polled } from "./polling.js";

const LISTED = 20;

export function queueScreen(signal) {
  return Promise.all([
    polled("admin/page/queue", signal, summary),
    polled(`debates?status=queued&limit=${LISTED}`, signal, ({ data }) => data.length > 0 && newest(data)),
  ]);
}

function summary({ length, oldest_s, subqueues }) {
  if (length === 0) return card("Queue", empty("No debate is waiting."));
  const row = (subqueue) => [
    subqueue.tenant || "None",
    subqueue.key_id ?? "The administrator’s",
    subqueue.length.toLocaleString(),
  ];
  return card(
    "Queue",
    h(
      "p",
      {},
      h("b", {}, counted(length, "debate")),
      ` in the queue. The oldest has waited ${duration(oldest_s)}.`,
    ),
    table(["Tenant", "Key", "#Waiting"], subqueues.map(row)),
  );
}

function newest(debates) {
  const row = ({ id, title, tenant, created_at }) => [
    h("a", { href: `#/debates/${id}` }, title),
    tenant || "None",
    when(created_at),
  ];
  return card("Most recently queued", table(["Question", "Tenant", "Queued"], debates.map(row)));
}
