// One task of a run, beside the list of the others.

import { clear, markTask } from "../actions/control.js";
import { Refusal, get } from "../api.js";
import { h } from "../dom.js";
import { harmless, label, number, span, stamp, stateName, took } from "../format.js";
import { dagPath, here, query, runPath, taskPath } from "../links.js";
import "../log.js";
import * as parts from "../parts.js";
import { trail } from "../shell.js";
import { tabbed } from "./shared.js";

const { badge, block, button, card, empty, facts, mark, table } = parts;
const NEIGHBOURS = 200;

function logTab({ path, task, tries }) {
  if (!tries.length) return card(null, empty("none", "No log", "This task has not had a try in this run."));
  const chosen = Number(query().try_number) || tries.length;
  const choice = (each) => [
    [mark(each.state), `Try ${each.tries}`],
    here({ try_number: each.tries }),
    each.tries === chosen,
  ];
  const model = {
    path: `${path}/log`,
    query: { map_index: task.map_index, try_number: chosen },
    fileName: `${label(task)}-${chosen}.log`,
  };
  const earliest = Math.max(Math.min(chosen - 3, tries.length - 7), 0);
  return h(
    "section.card.log",
    parts.tabs(tries.slice(earliest, earliest + 7).map(choice), "segments"),
    h("task-log", { key: `${path}/${task.map_index}/${chosen}`, model }),
  );
}

const named = (pairs) =>
  pairs.map(([name, text]) => h("section.card", h("header", h("h2.mono", harmless(name))), block(text)));

function renderedTab({ rendered }) {
  const none = empty(
    "info",
    "No rendered fields",
    "A task's template fields appear here once a try has ended or begun to wait.",
  );
  return Object.keys(rendered).length ? named(Object.entries(rendered)) : card(null, none);
}

async function valuesTab({ path, task }) {
  const values = await get(`${path}/values`, { map_index: task.map_index });
  const none = empty("info", "No values", "What the task returns or pushes to XCom appears here.");
  return values.length ? named(values.map(({ key, text }) => [key, text])) : card(null, none);
}

const OUTCOME = {
  State: (task) => badge(task.state),
  Started: (task) => stamp(task.started_at),
  Took: took,
  Error: (task) => task.error && h("span.wrap.mono", harmless(task.error)),
};

function detailsTab({ run, task, node, tries, doc }) {
  const link = (each) =>
    h(
      "a.strong",
      { href: `${taskPath(run, task.task_id, task.map_index)}?try_number=${each.tries}` },
      `Try ${each.tries}`,
    );
  const settings = facts(
    ["Trigger rule", node.rule],
    ["Retries", node.retries ? `${node.retries}, after ${span(node.retry_delay * 1000)}` : "none"],
    ["Timeout", node.timeout && span(node.timeout * 1000)],
    ["Pool", node.pool],
    ["Queue", node.queue],
    ["Priority", node.priority],
    ["Depends on past", node.depends_on_past && "yes"],
    ["Defined on line", node.line],
  );
  return [
    card("Settings", settings),
    doc.length > 0 && card("Documentation", parts.prose(doc)),
    tries.length > 0 && card("Tries", table(tries, { Try: link, ...OUTCOME })),
  ];
}

const TABS = { log: logTab, rendered: renderedTab, values: valuesTab, details: detailsTab };

async function instanceView(run, taskId, mapIndex, name) {
  const path = taskPath(run, taskId);
  const [strip, tab] = tabbed(TABS, taskPath(run, taskId, mapIndex), name);
  const detail = await get(path, { map_index: mapIndex });
  const { task, node, why } = detail;
  const failed = ["failed", "up_for_retry"].includes(task.state) && task.error;
  const said = failed
    ? h("span.mono", harmless(task.error))
    : !["success", "running"].includes(task.state) && parts.reasons(why);
  return {
    task,
    body: [
      facts(
        ["Operator", node.operator],
        ["Started", stamp(task.started_at)],
        ["Took", took(task)],
        ["Tries", task.tries],
        ["Goes on", parts.when(task.wakes_at)],
      ),
      h("", said && parts.notice(failed ? "error" : "info", said)),
      strip,
      h(".tab", await tab({ ...detail, path, run })),
    ],
  };
}

async function mappedView(run, summary) {
  const { state, offset } = query();
  const { instances, paging } = await get(`${taskPath(run, summary.task_id)}/instances`, { state, offset });
  const filter = (text, value) => [text, here({ state: value, offset: null }), value === state];
  const filters = Object.entries(summary.counts).map(([each, count]) =>
    filter([mark(each), `${number(count)} ${stateName(each)}`], each),
  );
  const link = (task) => parts.rowLink(taskPath(run, task.task_id, task.map_index), label(task));
  const list = instances.length ? table(instances, { Instance: link, ...OUTCOME }) : empty("layers", "No instances");
  return {
    task: { ...summary, map_index: -1 },
    body: card(null, h(".toolbar", parts.tabs([filter("All"), ...filters], "segments")), list, parts.pager(paging)),
  };
}

/** In a long run, only the tasks around this one. */
function siblings({ run, tasks }, taskId) {
  const place = tasks.findIndex((task) => task.task_id === taskId);
  const first = tasks.length > 25 ? Math.max(Math.min(place - 8, tasks.length - 20), 0) : 0;
  const shown = tasks.slice(first, first + NEIGHBOURS);
  const link = (task) =>
    h(
      "a",
      {
        href: taskPath(run, task.task_id),
        title: task.task_id,
        "data-row": true,
        "aria-current": task.task_id === taskId && "page",
      },
      mark(task.state),
      h("span.grow", task.task_id),
      h("small", took(task)),
    );
  return h(
    "aside.card.siblings",
    h("a.summary", { href: runPath(run) }, h("span.grow", "Run"), badge(run.state)),
    h("nav", { "aria-label": "Tasks of this run", key: first }, shown.map(link)),
    shown.length < tasks.length &&
      h("a.summary", { href: `${runPath(run)}/tasks` }, `All ${number(tasks.length)} tasks`),
  );
}

export async function taskPage(dag_id, run_id, taskId, index, name) {
  const summary = await get(runPath({ dag_id, run_id }));
  const { run } = summary;
  const own = summary.tasks.find((task) => task.task_id === taskId);
  if (!own) throw new Refusal(404, `The run ${run_id} has no task ${taskId}.`);
  const { task, body } = await (own.mapped && !index
    ? mappedView(run, own)
    : instanceView(run, taskId, Number(index ?? -1), name));
  const title = h(
    "header.title",
    h("h1", label(task)),
    badge(task.state),
    h(".grow"),
    button("Mark", () => markTask(run, task), { glyph: "flag", shortcut: "m" }),
    button("Clear", () => clear(summary, task), {
      glyph: "again",
      kind: task.state === "failed" && "primary",
      shortcut: "c",
    }),
  );
  return {
    title: `${label(task)} ${stateName(task.state)}`,
    busy: !run.ended_at,
    content: [
      trail(
        ["DAGs", "/"],
        [dag_id, dagPath(dag_id)],
        [run_id, runPath(run)],
        ...(index ? [[taskId, taskPath(run, taskId)]] : []),
      ),
      h(".split", siblings(summary, taskId), h(".focus", title, body)),
    ],
  };
}
