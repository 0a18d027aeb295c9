// The console's addresses, which follow Airflow 3's, and moving between them.

import { withQuery } from "./api.js";

const part = encodeURIComponent;

export const dagPath = (dagId) => `/dags/${part(dagId)}`;
export const runPath = (run) => `${dagPath(run.dag_id)}/runs/${part(run.run_id)}`;
export const taskPath = (run, taskId, mapIndex = -1) =>
  `${runPath(run)}/tasks/${part(taskId)}${mapIndex >= 0 ? `/mapped/${mapIndex}` : ""}`;

export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** This page's address, with some of its query changed. An empty value takes the name out. */
export function here(changes) {
  const entries = Object.entries({ ...query(), ...changes }).filter(([, value]) => value);
  return withQuery(location.pathname, Object.fromEntries(entries));
}

export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  refresh();
}

export const refresh = () => dispatchEvent(new Event("refresh"));
