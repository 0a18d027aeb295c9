// Times, lengths of time and counts, in words.

export const inUtc = () => localStorage.zone !== "local";
export const zoneName = () => (inUtc() ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone);

export function stamp(time) {
  if (!time) return "";
  return new Date(time).toLocaleString("sv-SE", { timeZone: zoneName() });
}

/** As "4 Jan 13:30", without the time at midnight. */
export function briefly(time) {
  const day = new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: zoneName() });
  return `${day} ${stamp(time).slice(11, 16).replace("00:00", "")}`;
}

/** What a `datetime-local` field holds, read in the zone that times are shown in. */
export const fromField = (text) => (text ? new Date(inUtc() ? `${text}Z` : text).toISOString() : null);
export const toField = (time) => stamp(time).replace(" ", "T").slice(0, 16);

export function span(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (milliseconds < 1000) return `${Math.max(Math.round(milliseconds), 0)} ms`;
  if (seconds < 10) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

/** Of a run or task: how long it took, or has taken so far. */
export function elapsed({ started_at, ended_at, state }) {
  const open = ["running", "up_for_reschedule", "deferred", "up_for_retry"].includes(state);
  return started_at && (ended_at || open) ? new Date(ended_at ?? Date.now()) - new Date(started_at) : null;
}

export const took = (thing) => (elapsed(thing) === null ? "" : span(elapsed(thing)));

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });

export function ago(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? relative.format(Math.round(seconds / size), unit) : "just now";
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const label = (task) => (task.map_index >= 0 ? `${task.task_id}[${task.map_index}]` : task.task_id);

const STATES = { none: "not started", up_for_reschedule: "waiting", up_for_retry: "will retry" };
export const stateName = (state) => STATES[state] ?? state.replaceAll("_", " ");

/** Colour codes are dropped. Other control characters, which could hide or reorder text, are spelled out. */
export function harmless(text) {
  return text
    .replace(/\x1b\[[0-9;]*m|\r(?=\n|$)/g, "")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (found) => {
      return `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
    });
}
