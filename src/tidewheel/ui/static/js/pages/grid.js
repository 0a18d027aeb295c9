// Tasks by runs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { briefly, stateName } from "../format.js";
import { query, taskPath } from "../links.js";
import { card, command, datePager, empty, searchBox, searched } from "../parts.js";
import { longestOf, runBar } from "./dags.js";

const LABEL_EVERY = 5;

export const noRuns = () => empty("play", "No runs yet", "Press ", command("t"), " to trigger one.");

function heading(runs) {
  const longest = longestOf(runs.map((column) => column.run));
  const column = ({ run }, index) => {
    const labelled = (runs.length - 1 - index) % LABEL_EVERY === 0;
    return h(".column", labelled && h("small", briefly(run.logical_date ?? run.run_after)), runBar(run, longest));
  };
  return h(".row.heading", h(".label", "Duration"), runs.map(column));
}

function row(task, runs) {
  const cell = ({ run, states }) => {
    const state = states[task.place];
    if (!state) return h("span.cell");
    return h("a.cell", {
      href: taskPath(run, task.task_id),
      title: `${task.task_id}: ${stateName(state)}`,
      "data-state": state,
      tabindex: -1,
    });
  };
  const latest = runs.findLast(({ states }) => states[task.place]);
  const dot = task.task_id.lastIndexOf(".") + 1;
  const name = [
    h("span.faint", task.task_id.slice(0, dot)),
    task.task_id.slice(dot),
    task.mapped && h("span.faint", " [ ]"),
  ];
  const href = latest && taskPath(latest.run, task.task_id);
  return h(".row", h("a.label", { href, title: task.task_id, "data-row": Boolean(latest) }, name), runs.map(cell));
}

export async function gridTab(path) {
  const { tasks, runs, older } = await get(`${path}/grid`, { until: query().until });
  if (!runs.length) return { content: card(null, noRuns(), datePager(older)) };
  const all = tasks.map((task, place) => ({ ...task, place }));
  const failing = (task) => runs.some(({ states }) => states[task.place] === "failed");
  // In a long list, what has failed would be out of sight.
  const [shown, note] = searched(
    all.length > 40 ? [...all.filter(failing), ...all.filter((task) => !failing(task))] : all,
    600,
  );
  const states = [...new Set(runs.flatMap((column) => column.states))].filter(Boolean).sort();
  const legend = h(
    ".legend",
    states.map((state) => h("span", h("i.cell", { "data-state": state }), stateName(state))),
  );
  return {
    busy: runs.some(({ run }) => !run.ended_at),
    content: card(
      null,
      h(".toolbar", searchBox("Search tasks"), h(".grow"), legend, datePager(older)),
      h(
        ".grid",
        heading(runs),
        shown.map((task) => row(task, runs)),
      ),
      note,
    ),
  };
}
