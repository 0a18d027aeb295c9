// Pausing, unpausing and backfilling.

import { post, send } from "../api.js";
import { ask, check, choice, field, parseConf, toast } from "../dialog.js";
import { h } from "../dom.js";
import { counted, fromField, toField, zoneName } from "../format.js";
import { dagPath, go, refresh } from "../links.js";

const DAY = 86_400_000;

async function flip(dag) {
  if (dag.paused && dag.due_count) return askToUnpause(dag);
  await send("PATCH", `/api/v2${dagPath(dag.dag_id)}`, { is_paused: !dag.paused });
  toast(dag.paused ? `${dag.dag_id} is live.` : `${dag.dag_id} is paused. Runs under way will finish.`);
  refresh();
}

function askToUnpause({ dag_id }) {
  const unpause = (fields, preview) =>
    post(`${dagPath(dag_id)}/unpause`, { skip_missed: fields.skip.checked, preview });
  ask({
    title: `Unpause ${dag_id}`,
    verb: "Unpause",
    fields: check("skip", "Skip the runs that were missed", false),
    async preview(fields) {
      return { content: h("p", `This starts ${counted((await unpause(fields, true)).due_count, "run")} now.`) };
    },
    submit: (fields) => unpause(fields, false).then(() => `${dag_id} is live.`),
  });
}

export const pauseSwitch = (dag) =>
  h("button.switch", {
    role: "switch",
    "aria-checked": String(!dag.paused),
    "aria-label": `${dag.dag_id} is live`,
    title: dag.paused ? `Paused${dag.paused_by ? ` by ${dag.paused_by}` : ""}` : "Live",
    disabled: dag.retired,
    onclick: () => flip(dag).catch((error) => toast(error.message)),
  });

export function backfill(dagId) {
  const today = toField(Date.now()).slice(0, 10);
  const date = (name, value) => h("input", { name, value, type: "datetime-local", required: true });
  const request = (fields, preview) =>
    post(`${dagPath(dagId)}/backfills`, {
      first: fromField(fields.first.value),
      last: fromField(fields.last.value),
      reprocess: fields.reprocess.value,
      max_active_runs: Number(fields.active.value),
      conf: parseConf(fields.conf.value),
      preview,
    });
  const reruns = { none: "Leave it", failed: "Rerun it if it failed", completed: "Rerun it" };
  ask({
    title: `Backfill ${dagId}`,
    verb: "Backfill",
    fields: [
      h(
        ".pair",
        field(`From (${zoneName()})`, date("first", `${toField(Date.now() - 7 * DAY).slice(0, 10)}T00:00`)),
        field("To", date("last", `${today}T00:00`)),
        field("If a date has a run", choice("reprocess", reruns, "none")),
        field("Runs at once", h("input", { name: "active", type: "number", min: 1, max: 256, value: 10 })),
      ),
      field("Conf", h("textarea.mono", { name: "conf", rows: 2, placeholder: "{}" })),
    ],
    async preview(fields) {
      if (!fields.first.value || !fields.last.value) return { content: h("p", "Choose both dates."), idle: true };
      const { total } = await request(fields, true);
      return { content: h("p", `The schedule has ${counted(total, "date")} in this range.`), idle: !total };
    },
    async submit(fields) {
      const { total } = await request(fields, false);
      go(`${dagPath(dagId)}/backfills`);
      return `Backfilling ${counted(total, "date")}.`;
    },
  });
}

export function cancelBackfill({ backfill_id }) {
  ask({
    title: "Cancel this backfill",
    verb: "Cancel the backfill",
    danger: true,
    fields: h("p", "No more runs are started. Those under way finish."),
    submit: () => send("PUT", `/api/v2/backfills/${backfill_id}/cancel`).then(() => "Cancelled the backfill."),
  });
}
