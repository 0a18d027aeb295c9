// One run, and its tabs.

import { clear, endRun } from "../actions/control.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { harmless, label, number, stamp, took } from "../format.js";
import { dagPath, runPath, taskPath } from "../links.js";
import * as parts from "../parts.js";
import { trail } from "../shell.js";
import { codeTab, graphCard, loadDrawing, tabbed } from "./shared.js";
import { timeline } from "./timeline.js";

const { badge, block, button, card, facts, notice } = parts;
const FAILURES_SHOWN = 3;

function tasksTab({ run, tasks }) {
  const [shown, note] = parts.searched(tasks);
  const columns = {
    Task: (task) => parts.rowLink(taskPath(run, task.task_id), task.task_id),
    State: (task) =>
      task.mapped ? h("span.progress", parts.shares(task.counts), parts.tally(task.counts)) : badge(task.state),
    Operator: (task) => h("span.faint", task.operator),
    Tries: (task) => !task.mapped && task.tries,
    Started: (task) => stamp(task.started_at),
    Took: took,
  };
  return card(null, h(".toolbar", parts.searchBox("Search tasks")), parts.table(shown, columns), note);
}

async function detailsTab(path, summary) {
  const [{ conf, bundle, changes, callbacks }, { run }] = await Promise.all([get(`${path}/details`), summary]);
  const dates = facts(
    ["Data interval", run.interval_start && `${stamp(run.interval_start)} to ${stamp(run.interval_end)}`],
    ["Due", stamp(run.run_after)],
    ["Queued", stamp(run.queued_at)],
    ["Ended", stamp(run.ended_at)],
    ["Bundle", h("span.mono", bundle)],
  );
  return [
    card("Dates and code", dates),
    card("Conf", conf ? block(conf) : h("p.quiet", "This run was given no conf.")),
    callbacks && card("Log of the DAG's callbacks", block(callbacks)),
    card("Changes", parts.changes(changes)),
  ];
}

const TABS = {
  graph: async (path, summary) => graphCard(await loadDrawing(path), await summary),
  timeline: async (_, summary) => timeline(await summary),
  tasks: async (_, summary) => tasksTab(await summary),
  code: async (path) => (await codeTab(path)).content,
  details: detailsTab,
};

function news({ run, tasks, why }) {
  const failed = tasks.filter((task) => task.state === "failed");
  const failure = (task, index) =>
    h(
      ".failure",
      h("span.grow", h("b", label(task)), " failed", task.error && h("span.mono", `  ${harmless(task.error)}`)),
      h("a.button.small", { href: taskPath(run, task.task_id, task.map_index), "data-key": !index && "l" }, "View log"),
    );
  const rest = failed.length > FAILURES_SHOWN && h("p", `and ${number(failed.length - FAILURES_SHOWN)} more`);
  return [
    failed.length > 0 && notice("error", failed.slice(0, FAILURES_SHOWN).map(failure), rest),
    run.reason && notice("info", run.reason),
    why && notice("info", h("p", harmless((why.also[0] ?? why).sentence))),
  ];
}

export async function runPage(dag_id, run_id, name) {
  const path = runPath({ dag_id, run_id });
  const [strip, tab] = tabbed(TABS, path, name);
  const asked = get(path);
  const [summary, content] = await Promise.all([asked, tab(path, asked)]);
  const { run } = summary;
  return {
    title: `${dag_id} ${run.state}`,
    busy: !run.ended_at,
    content: [
      trail(["DAGs", "/"], [dag_id, dagPath(dag_id)]),
      h(
        "header.title",
        h("h1", run_id),
        badge(run.state),
        h(".grow"),
        !run.ended_at && button("Cancel", () => endRun(run, "failed"), { glyph: "stop", shortcut: "x" }),
        run.state !== "success" &&
          button("Mark success", () => endRun(run, "success"), { glyph: "flag", shortcut: "m" }),
        button("Clear", () => clear(summary), {
          glyph: "again",
          kind: run.state === "failed" && "primary",
          shortcut: "c",
        }),
      ),
      facts(
        ["Logical date", stamp(run.logical_date)],
        ["Started", stamp(run.started_at)],
        ["Took", took(run)],
        ["Type", run.run_type.replace("_", " ")],
        ["Triggered by", run.triggered_by],
      ),
      h("", news(summary)),
      strip,
      h(".tab", { key: `${path}/${name}` }, content),
    ],
  };
}
