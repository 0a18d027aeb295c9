// Line drawings on a square of 16.

import { h } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5";
const CLOCK = `${RING}M8 4.75V8l2.25 1.5`;
const AGAIN = "M13.25 8A5.25 5.25 0 1 1 11.5 4.1M12 1.5v3H9";
const PATHS = {
  success: `${RING}M5.25 8.25l2 2 3.5-4.25`,
  failed: `${RING}M5.75 5.75l4.5 4.5m0-4.5-4.5 4.5`,
  upstream_failed: `${RING}M8 11V5M5.5 7.25 8 5l2.5 2.25`,
  skipped: `${RING}M5 8h6M8.75 5.5 11 8l-2.25 2.5`,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  up_for_retry: AGAIN,
  up_for_reschedule: CLOCK,
  deferred: CLOCK,
  queued: `${RING}M5.5 8h5`,
  none: RING,
  again: AGAIN,
  play: "M4.5 2.75v10.5L13 8z",
  stop: "M4 4h8v8H4z",
  calendar: "M2.5 3.5h11v10h-11zM2.5 6.75h11M5.5 2v2.5m5-2.5v2.5",
  flag: "M3.75 14V2.5h8.5l-2 3 2 3h-8.5",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5m3.5 8.25L14 14",
  warning: "M8 2.25 14.5 13.5h-13zM8 6.5v3.25m0 1.75v.1",
  info: `${RING}M8 7.5v3.5M8 5v.1`,
  theme: "M13.5 9.5A5.75 5.75 0 0 1 6.5 2.5a5.75 5.75 0 1 0 7 7",
  keys: "M1.5 4h13v8h-13zM4.5 6.75h.1m2.25 0h.1m2.25 0h.1m2.2 0h.1M5 9.5h6",
  layers: "M8 2 14 5.25 8 8.5 2 5.25zM2 8.25l6 3.25 6-3.25M2 11l6 3.25L14 11",
  download: "M8 2v8.5M4.75 7.5 8 10.75l3.25-3.25M2.75 13.5h10.5",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  lock: "M3.5 7.25h9v6.5h-9zM5.5 7.25V5a2.5 2.5 0 0 1 5 0v2.25",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true", "data-icon": name }, h("path", { d: PATHS[name] }));
