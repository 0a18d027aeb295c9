// Starting a run, with a field for each of the DAG's Params.

import { get, send } from "../api.js";
import { ask, check, choice, field, parseConf, parseJson, toast } from "../dialog.js";
import { h } from "../dom.js";
import { fromField, zoneName } from "../format.js";
import { dagPath, go, runPath } from "../links.js";

/** An input that suits the schema, and how to read it. */
function inputFor(name, schema) {
  const initial = schema.default;
  const types = [schema.type ?? (initial == null ? "string" : typeof initial)].flat();
  const [type, ...others] = types.filter((each) => each !== "null");
  const required = !("default" in schema || schema.concealed || types.includes("null"));
  const blankOr = (read) => (input) => (input.value === "" && types.includes("null") ? null : read(input.value));
  const json = blankOr((text) => parseJson(text, schema.title ?? name));
  const common = { name: `param:${name}`, required, placeholder: schema.concealed && "The default is hidden" };
  if (schema.enum) {
    const options = schema.enum.map((each) => [JSON.stringify(each), String(each)]);
    return [
      choice(common.name, Object.fromEntries([...(required ? [["", ""]] : []), ...options]), JSON.stringify(initial)),
      json,
    ];
  }
  if (!others.length && type === "boolean") return [null, (input) => input.checked];
  if (!others.length && (type === "integer" || type === "number")) {
    const bounds = { min: schema.minimum, max: schema.maximum, step: type === "integer" ? 1 : "any" };
    return [h("input", { ...common, ...bounds, type: "number", value: initial }), json];
  }
  if (!others.length && type === "string") {
    const tag = schema.format === "multiline" || initial?.includes("\n") ? "textarea" : "input";
    return [h(tag, { ...common, type: schema.format === "date" ? "date" : "text", value: initial }), blankOr(String)];
  }
  return [h("textarea.mono", { ...common, rows: 3, value: JSON.stringify(initial, null, 2) }), json];
}

function paramField([name, schema]) {
  const [input, read] = inputFor(name, schema);
  const title = schema.title ?? name;
  const untouched = input ? input.value : Boolean(schema.default);
  return {
    element: input
      ? field(title, input, schema.description)
      : check(`param:${name}`, title, untouched, schema.description),
    // A default is left to the server, which has it exactly.
    entries(fields) {
      const given = fields[`param:${name}`];
      const same = (input ? given.value : given.checked) === untouched;
      return same && ("default" in schema || schema.concealed) ? [] : [[name, read(given)]];
    },
  };
}

export async function trigger(dagId) {
  const about = await get(dagPath(dagId)).catch((error) => toast(error.message));
  if (!about) return;
  const params = Object.entries(about.params).map(paramField);
  ask({
    title: `Trigger ${dagId}`,
    verb: "Trigger",
    fields: [
      params.map((param) => param.element),
      h(
        "details",
        { open: !params.length },
        h("summary", "Date, run id and conf"),
        h(
          ".fields",
          field(
            `Logical date (${zoneName()})`,
            h("input", { name: "date", type: "datetime-local" }),
            "Leave it empty for now.",
          ),
          field("Run id", h("input", { name: "run", placeholder: "manual__…" })),
          field("Conf", h("textarea.mono", { name: "conf", rows: 3, placeholder: "{}" })),
        ),
      ),
    ],
    async submit(fields) {
      const conf = {
        ...Object.fromEntries(params.flatMap((param) => param.entries(fields))),
        ...parseConf(fields.conf.value),
      };
      const body = { conf, logical_date: fromField(fields.date.value), dag_run_id: fields.run.value.trim() || null };
      const run = await send("POST", `/api/v2${dagPath(dagId)}/dagRuns`, body);
      go(runPath({ dag_id: dagId, run_id: run.dag_run_id }));
      return `Triggered ${dagId}.`;
    },
  });
}
