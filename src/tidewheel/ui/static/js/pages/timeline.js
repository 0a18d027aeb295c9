// When each task of a run started and ended.

import { h } from "../dom.js";
import { elapsed, span, stamp, took } from "../format.js";
import { taskPath } from "../links.js";
import { card, empty, mark, searchBox, searched } from "../parts.js";

const STEPS = [
  1,
  2,
  5,
  10,
  20,
  50,
  100,
  200,
  500,
  ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600].map((s) => s * 1000),
];

export function timeline({ run, tasks }) {
  const begun = tasks
    .filter((task) => elapsed(task) !== null)
    .map((task) => ({ ...task, start: +new Date(task.started_at) }));
  if (!begun.length) return card(null, empty("deferred", "No task has started"));
  begun.sort((one, other) => one.start - other.start);
  const first = begun[0].start;
  // The room at the right is for the last bar's label.
  const length = 1.12 * begun.reduce((most, task) => Math.max(most, task.start + elapsed(task) - first), 1);
  const share = (milliseconds) => `${(100 * milliseconds) / length}%`;
  const step = STEPS.find((each) => length / each <= 8) ?? Math.ceil(length / 8 / 86_400_000) * 86_400_000;
  const ticks = Array.from({ length: Math.ceil((0.95 * length) / step) }, (_, index) => index * step);
  const row = (task) =>
    h(
      "a.row",
      {
        href: taskPath(run, task.task_id),
        "data-row": true,
        title: `${task.task_id} started at ${stamp(task.started_at)}`,
      },
      h(".label", mark(task.state), h("span", task.task_id, task.mapped && h("span.faint", " [ ]"))),
      h(
        ".track",
        h("i", {
          "data-state": task.state,
          style: `margin-left:${share(task.start - first)};width:${share(elapsed(task))}`,
        }),
        h("small", took(task)),
      ),
    );
  const [shown, note] = searched(begun);
  const axis = h(
    ".row.heading",
    h(".label"),
    h(
      ".track",
      ticks.map((tick) => h("small", { style: `left:${share(tick)}` }, tick ? span(tick) : "0")),
    ),
  );
  const toolbar = h(
    ".toolbar",
    searchBox("Search tasks"),
    h(".grow"),
    h("span.faint", `From ${stamp(first)}. Each bar is the latest try.`),
  );
  return card(null, toolbar, h(".timeline", { style: `--step:${share(step)}` }, axis, shown.map(row)), note);
}
