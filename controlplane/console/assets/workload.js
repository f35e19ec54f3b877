// What the lists and a workload's own page both show of it.

import { pathOf, request } from "./api.js";
import { h } from "./dom.js";
import { duration } from "./time.js";
import { badge, command, icon, notify } from "./widgets.js";

/** @type {Record<string, string>} */
const tones = { Ready: "good", Sleeping: "rest", Waking: "busy", Pending: "busy", Failed: "bad" };

/** @type {Record<string, string>} */
const summaries = {
  InUse: "In use", NoTTL: "Never sleeps", NothingToStop: "Never sleeps", Sleeping: "Wakes on any connection",
  NeverConnected: "Waiting for its agent", Disconnected: "Its agent is away", Suspended: "Stopped until started",
};

/**
 * @param {string} phase
 * @param {string} text
 */
export function phaseBadge(phase, text = phase) {
  return badge(text, tones[phase] ?? "plain");
}

/** @param {Workload} w */
export function summary(w) {
  if (!w.sleepsAt) return summaries[w.reason ?? ""] ?? w.message;
  const left = Date.parse(w.sleepsAt) - Date.now();
  return left > 0 ? `Idle, sleeps in ${duration(left)}` : "Idle, about to sleep";
}

/**
 * @param {string} namespace
 * @param {string} rdeAgent
 */
export function pageOf(namespace, rdeAgent) {
  return `#/workloads/${encodeURIComponent(namespace)}/${encodeURIComponent(rdeAgent)}`;
}

/**
 * Returns what the caller calls it, to the API and to warren.
 * @param {Workload} w
 */
export function reference(w) {
  return w.mine ? w.name : `${w.ownerSlug}.${w.name}`;
}

/**
 * @param {Workload} w
 * @param {string[]} rest
 */
export function agentPath(w, ...rest) {
  return pathOf("default", w.namespace, "rdeAgents", w.rdeAgent, ...rest);
}

/**
 * Returns the path of the workspace that made it, if one did.
 * @param {Workload} w
 */
export function workspacePath(w) {
  return w.team ? pathOf(w.team, w.namespace, "workspaces", reference(w)) : "";
}

/** @param {WorkloadService} s */
export function isSSH(s) {
  return s.name === "ssh" && s.protocol === "TCP";
}

/** @param {Workload} w */
export function sshCommand(w) {
  return w.services.some(isSSH) && command(`warren ssh ${reference(w)}`);
}

/** @param {Workload} w */
export function links(w) {
  return w.services.map((s) => s.url &&
    h("a", { class: "button", href: s.url, target: "_blank", rel: "noopener noreferrer", "data-key": s.name }, s.name, icon("open")));
}

/** @satisfies {Record<string, [label: string, icon: import("./widgets.js").Icon, done: string]>} */
const verbs = {
  wake: ["Wake", "sun", "is waking"],
  sleep: ["Sleep", "moon", "is asleep"],
  stop: ["Stop", "stop", "is stopped"],
  start: ["Start", "play", "is starting"],
};

/**
 * @param {Workload} w
 * @param {keyof typeof verbs} verb
 * @param {() => void} refresh
 */
export function powerButton(w, verb, refresh) {
  const [label, picture, done] = verbs[verb];
  const act = () => request("POST", agentPath(w, verb)).then(() => notify(`${w.name} ${done}.`), notify).then(refresh);
  // A button and its opposite are one element, which keeps the focus.
  const key = verb === "stop" || verb === "start" ? "stop" : "sleep";
  return h("button", { "data-key": key, "aria-label": `${label} ${w.name}`, onclick: act }, icon(picture), label);
}

/**
 * Returns the button to wake or to sleep, if either can be done.
 * @param {Workload} w
 * @param {() => void} refresh
 */
export function sleepButton(w, refresh) {
  if (w.phase === "Sleeping" || w.reason === "CommandEnded") return powerButton(w, "wake", refresh);
  return (w.phase === "Ready" || w.phase === "Waking") && w.stoppable && powerButton(w, "sleep", refresh);
}
