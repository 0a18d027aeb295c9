// Across all DAGs: what has failed, what is running, and what is waiting.

import { get, getOnce, orRefusal, post } from "../api.js";
import { ask, show } from "../dialog.js";
import { h } from "../dom.js";
import { counted, harmless, label, number, took } from "../format.js";
import { dagPath, runPath, taskPath } from "../links.js";
import { badge, block, button, card, mark, rowLink, table, when } from "../parts.js";

const quiet = (text) => h("p.quiet", text);
const cause = (text) => text && h("span.wrap.mono", harmless(text));
const dagLink = ({ dag_id }) => h("a.id", { href: dagPath(dag_id) }, dag_id);

const FAILURES = {
  DAG: ({ run, task }) =>
    h(
      "span.with-mark",
      mark("failed"),
      rowLink(task ? taskPath(run, task.task_id, task.map_index) : runPath(run), run.dag_id),
    ),
  Task: ({ task }) => task && h("span.id", label(task)),
  Error: ({ run, task }) => cause(run.reason ?? task?.error),
  Failed: ({ run }) => h("a", { href: runPath(run) }, when(run.ended_at)),
};

const RUNS = {
  DAG: (run) => rowLink(runPath(run), run.dag_id),
  Run: (run) => h("span.id.mono.faint", run.run_id),
  State: (run) => badge(run.state),
  For: took,
};

const WAITS = {
  Task: (wait) => [
    rowLink(taskPath(wait, wait.task.task_id, wait.others ? -1 : wait.task.map_index), label(wait.task)),
    wait.others > 0 && ` and ${number(wait.others)} more`,
  ],
  DAG: dagLink,
  State: ({ task }) => badge(task.state),
  Reason: ({ reason }) => cause(reason) || h("span.faint", "Its condition is not met yet"),
  "Next look": ({ task }) => when(task.wakes_at),
};

const WINDOWS = {
  DAG: dagLink,
  Events: ({ events }) => `${number(events)}${events >= 1000 ? " or more" : ""}`,
  First: ({ subject }) => cause(subject),
  Opened: ({ opened_at }) => when(opened_at),
  Closes: ({ closes_at, paused }) =>
    when(closes_at) ?? (paused ? "when the DAG is unpaused" : "when the other assets are updated"),
};

function settle(verb, letters) {
  const [what, redrive] = [counted(letters.length, "dead letter"), verb === "Redrive"];
  ask({
    title: `${verb} ${what}`,
    verb,
    danger: !redrive,
    fields: h("p", redrive ? "Each goes back to its queue, to be handled again." : "They are deleted for good."),
    async submit() {
      await post(`/dead-letters/${verb.toLowerCase()}`, { ids: letters.map((letter) => letter.id) });
      return `${redrive ? "Redrove" : "Discarded"} ${what}.`;
    },
  });
}

const LETTERS = {
  Message: (letter) =>
    h(
      "button.link",
      { onclick: () => show("Dead letter", block(JSON.stringify(letter.body, null, 2))) },
      harmless(letter.about),
    ),
  Cause: (letter) => cause(letter.cause),
  Sent: (letter) => when(letter.at),
  " ": (letter) =>
    h(
      ".buttons",
      ["Redrive", "Discard"].map((verb) => button(verb, () => settle(verb, [letter]), { kind: "small" })),
    ),
};

/**
 * SQS takes a second to say that a queue is empty, and the page does not wait for that. Reading hides a message from
 * other readers for a moment, so it is done once.
 */
function lettersIfQuick() {
  const late = new Promise((resolve) => setTimeout(resolve, 150, { pending: true }));
  return Promise.race([orRefusal(getOnce("/dead-letters")), late]);
}

function deadLetters(letters) {
  if (letters.pending) return quiet("Looking…");
  if (letters.refused) return quiet(letters.refused);
  if (!letters.length) return quiet("No message has been given up on.");
  return [
    table(letters.slice(0, 100), LETTERS),
    letters.length > 1 &&
      h(
        "footer.pager",
        button(`Redrive all ${number(letters.length)}`, () => settle("Redrive", letters)),
      ),
  ];
}

const section = (title, rows, columns, otherwise, more) =>
  card(title, rows.length ? table(rows, columns) : quiet(otherwise), more);

export async function activityPage() {
  const [{ failures, failing, under_way }, letters] = await Promise.all([get("/activity"), lettersIfQuick()]);
  const { runs, run_count, waits, windows } = under_way;
  const figure = (count, text, state) =>
    h(".figure", { "data-state": count > 0 && state }, h("b", count === undefined ? "–" : number(count)), text);
  return {
    title: "Activity",
    busy: letters.pending,
    content: [
      h("header.title", h("h1", "Activity")),
      h(
        ".figures",
        figure(failing, "DAGs with a failure", "failed"),
        figure(run_count, "Runs under way", "running"),
        figure(
          waits.reduce((sum, wait) => sum + 1 + wait.others, 0),
          "Waiting tasks",
          "deferred",
        ),
        figure(windows.length, "Open windows", "deferred"),
        figure(letters.length, "Dead letters", "failed"),
      ),
      section(
        "Latest failures",
        failures,
        FAILURES,
        "No run has failed in the last week.",
        failing > failures.length && h("footer.pager", h("a", { href: "/?show=failed" }, `All ${number(failing)}`)),
      ),
      section(
        "Runs under way",
        runs,
        RUNS,
        "Nothing is running.",
        run_count > runs.length &&
          h("p.footnote", `These and their waiting tasks are ${number(runs.length)} of ${number(run_count)} runs.`),
      ),
      section("Waiting tasks", waits, WAITS, "No sensor or retry is waiting."),
      section("Open windows", windows, WINDOWS, "No event is waiting for a run."),
      card("Dead letters", deadLetters(letters)),
    ],
  };
}
