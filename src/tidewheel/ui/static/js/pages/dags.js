// The list of DAGs.

import { pauseSwitch } from "../actions/schedule.js";
import { trigger } from "../actions/trigger.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { counted, elapsed, number, stamp, took } from "../format.js";
import { dagPath, here, query, runPath } from "../links.js";
import {
  command,
  empty,
  mark,
  notice,
  pager,
  problems,
  rowLink,
  searchBox,
  table,
  tabs,
  tool,
  when,
} from "../parts.js";

const FILTERS = { all: "All", failed: "Failed", live: "Live", paused: "Paused", retired: "Retired" };

/** A bar for each run, as high as the run was long. */
export function runBar(run, longest) {
  const title = `${stamp(run.logical_date ?? run.run_after)}\n${run.state} ${took(run)}`;
  const style = `--height:${(elapsed(run) ?? 0) / (longest || 1)}`;
  return h("a.run-bar", {
    href: runPath(run),
    title,
    "aria-label": title,
    "data-state": run.state,
    style,
    tabindex: -1,
  });
}

export const longestOf = (runs) => Math.max(...runs.map(elapsed));

export const tags = (dag) =>
  dag.tags.map((tag) => h("a.tag", { href: `/?q=${encodeURIComponent(tag)}`, tabindex: -1 }, tag));

export function nextRun(dag) {
  if (dag.retired) return h("span.faint", "retired");
  if (dag.paused) return h("span.faint", "paused", dag.due_count > 0 && `, ${counted(dag.due_count, "run")} due`);
  return dag.due_count ? `${counted(dag.due_count, "run")} due` : (when(dag.next_run) ?? h("span.faint", "–"));
}

function nothing({ known, errors }, show) {
  if (query().q) return empty("search", "No DAG matches", "The search looks at ids, files, tags and owners.");
  if (show === "failed")
    return empty(
      "success",
      "Nothing is failing",
      "A DAG is listed here for a week after a run fails, or until that run is cleared.",
    );
  if (known) return empty("layers", `No DAG is ${show === "all" ? "left" : show}`);
  if (errors.length) return empty("layers", "No DAG has loaded", "Fix the errors above, and the DAGs appear here.");
  const advice = [
    "Save a DAG file in the folder that ",
    command("tidewheel dev"),
    " watches, or upload one with ",
    command("tidewheel push"),
    ".",
  ];
  return empty("layers", "No DAGs yet", advice);
}

function broken(errors) {
  const files = new Set(errors.map((error) => error.file)).size;
  const summary = h(
    "summary",
    h("b", `${counted(files, "file")} ${files === 1 ? "does" : "do"} not load.`),
    " DAGs in a broken file keep their last good version.",
  );
  return notice("error", h("details", summary, problems(errors.slice(0, 100))));
}

const COLUMNS = {
  " ": ({ dag }) => pauseSwitch(dag),
  DAG: ({ dag }) =>
    h(
      ".name",
      h("", rowLink(dagPath(dag.dag_id), dag.dag_id), dag.outdated && h("span.tag.bad", "file broken"), tags(dag)),
      dag.description && h("small", dag.description),
    ),
  Schedule: ({ dag }) => h("span.wrap.faint", dag.schedule),
  "Recent runs": ({ runs }) =>
    h(
      ".run-bars",
      runs.toReversed().map((run) => runBar(run, longestOf(runs))),
    ),
  "Last run": ({ runs: [run] }) =>
    run
      ? h("a.with-mark", { href: runPath(run) }, mark(run.state), when(run.started_at ?? run.queued_at))
      : h("span.faint", "never"),
  "Next run": ({ dag }) => nextRun(dag),
  "  ": ({ dag }) => !dag.retired && tool("play", `Trigger ${dag.dag_id}`, () => trigger(dag.dag_id)),
};

export async function dagsPage() {
  const { q, offset, show = "all" } = query();
  const found = await get("/dags", { q, offset, show });
  const filters = Object.entries(FILTERS).map(([name, text]) => [
    text,
    here({ show: name, offset: null }),
    name === show,
  ]);
  return {
    title: "DAGs",
    content: [
      h("header.title", h("h1", "DAGs"), h("span.count", number(found.paging.total))),
      h("", found.errors.length > 0 && broken(found.errors)),
      h(
        "section.card.dags",
        h(".toolbar", searchBox("Search DAGs"), tabs(filters, "segments")),
        found.dags.length ? table(found.dags, COLUMNS) : nothing(found, show),
        pager(found.paging),
      ),
    ],
  };
}
