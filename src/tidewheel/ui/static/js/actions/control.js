// Clearing, marking and cancelling.

import { post, send } from "../api.js";
import { ask, check, choice, field } from "../dialog.js";
import { h } from "../dom.js";
import { counted, label, number, stateName } from "../format.js";
import { dagPath, go, here, runPath } from "../links.js";
import { badge } from "../parts.js";

const selection = (task, fields) => ({
  task_ids: task ? [task.task_id] : null,
  map_indexes: task?.map_index >= 0 ? [task.map_index] : null,
  upstream: Boolean(fields.upstream?.checked),
  downstream: Boolean(fields.downstream?.checked),
  only_failed: Boolean(fields.failed?.checked),
});

async function affected(path, body, fate) {
  const { count, tasks } = await post(path, { ...body, preview: true });
  const rows = tasks.map((task) => h("li", h("span.mono", label(task)), badge(task.state)));
  const rest = count > tasks.length && h("li", `and ${number(count - tasks.length)} more`);
  const heading = h("p", count ? `${counted(count, "task")} will ${fate}:` : "No task would change.");
  return { content: [heading, count > 0 && h("ul.affected", rows, rest)], idle: !count };
}

/** Without a task, the whole run. `current` is whether the run has the newest code. */
export function clear({ run, current }, task) {
  const path = `${runPath(run)}/clear`;
  ask({
    title: `Clear ${task ? label(task) : "this run"}`,
    verb: "Clear",
    fields: [
      task && check("downstream", "Downstream tasks too", true),
      task && check("upstream", "Upstream tasks too", false),
      check("failed", "Only failed tasks", !task && run.state === "failed"),
      !current && check("newest", "Use the newest code", false, "The DAG folder has changed since this run began."),
    ],
    preview: (fields) => affected(path, { selection: selection(task, fields) }, "run again"),
    async submit(fields) {
      const { count } = await post(path, {
        selection: selection(task, fields),
        newest: Boolean(fields.newest?.checked),
      });
      go(here({ try_number: null }), { replace: true });
      return `Cleared ${counted(count, "task")}.`;
    },
  });
}

export function markTask(run, task) {
  const path = `${runPath(run)}/mark`;
  const body = (fields) => ({ selection: selection(task, fields), state: fields.state.value });
  ask({
    title: `Mark ${label(task)}`,
    verb: "Mark",
    fields: [
      field(
        "As",
        choice("state", { success: "Success", failed: "Failed", skipped: "Skipped" }, "success"),
        "A task that is running is stopped.",
      ),
      check("downstream", "Downstream tasks too", false),
      check("upstream", "Upstream tasks too", false),
    ],
    preview: (fields) => affected(path, body(fields), `be marked ${stateName(fields.state.value)}`),
    submit: async (fields) => `Marked ${counted((await post(path, body(fields))).count, "task")}.`,
  });
}

export function endRun(run, state) {
  const cancel = state === "failed";
  const effect = cancel
    ? "Tasks under way are stopped and fail. Those that have not started are skipped."
    : "Every task is marked success, and those under way are stopped.";
  ask({
    title: cancel ? "Cancel this run" : "Mark this run success",
    verb: cancel ? "Cancel the run" : "Mark success",
    danger: cancel,
    fields: h("p", effect),
    async submit() {
      await send("PATCH", `/api/v2${dagPath(run.dag_id)}/dagRuns/${encodeURIComponent(run.run_id)}`, { state });
      return cancel ? "Cancelled the run." : "Marked the run success.";
    },
  });
}
