// This module has the parts of a workload that both the lists and its own page show.

import { request, resourcePath } from "./api.js";
import { h } from "./dom.js";
import { duration } from "./time.js";
import { badge, command, icon, notify } from "./widgets.js";

/** @type {Record<string, string>} */
const tones = { Ready: "good", Sleeping: "info", Waking: "busy", Pending: "busy", Failed: "bad" };

/** @type {Record<string, string>} */
const summaries = {
  InUse: "In use", NoTTL: "Never sleeps", NothingToStop: "Never sleeps", Sleeping: "Wakes on any connection", Frozen: "Frozen, wakes on any connection",
  NeverConnected: "Waiting for its agent", Disconnected: "Its agent is away", Suspended: "Stopped until started",
};

/** @type {Record<string, string>} */
const setupSummaries = { Running: "Setting up", NeedsKey: "Its clone needs your SSH key", Failed: "Its setup failed" };

/**
 * @param {string} phase
 * @param {string} text
 */
export function phaseBadge(phase, text = phase) {
  return badge(text, tones[phase] ?? "plain");
}

/** @param {Workload} w */
export function summary(w) {
  if (w.phase === "Ready" && w.setup && w.setup.state in setupSummaries) return setupSummaries[w.setup.state];
  return w.sleepsAt ? idleSummary(w.sleepsAt) : summaries[w.reason ?? ""] ?? w.message;
}

/** @param {string} sleepsAt */
export function idleSummary(sleepsAt) {
  const left = Date.parse(sleepsAt) - Date.now();
  return left > 0 ? `Idle, sleeps in ${duration(left)}` : "Idle, about to sleep";
}

/**
 * @param {string} namespace
 * @param {string} rdeAgent
 */
export function workloadURL(namespace, rdeAgent) {
  return `#/workloads/${encodeURIComponent(namespace)}/${encodeURIComponent(rdeAgent)}`;
}

/**
 * Returns the name by which the signed-in user refers to a workload, in the API and in warren.
 * @param {Workload} w
 */
export function qualifiedName(w) {
  return w.mine ? w.name : `${w.ownerSlug}.${w.name}`;
}

/**
 * @param {Workload} w
 * @param {string[]} segments
 */
export function agentPath(w, ...segments) {
  return resourcePath("default", w.namespace, "rdeAgents", w.rdeAgent, ...segments);
}

/**
 * Returns the API path of a workload's workspace, or "" if it is a plain RDEAgent.
 * @param {Workload} w
 */
export function workspacePath(w) {
  return w.team ? resourcePath(w.team, w.namespace, "workspaces", qualifiedName(w)) : "";
}

/** @param {WorkloadService} s */
export function isSSH(s) {
  return s.protocol === "SSH" || (s.name === "ssh" && s.protocol === "TCP");
}

/**
 * Returns the service that a found port becomes when it is shared.
 * @param {FoundPort} p
 * @returns {WorkloadService}
 */
export function serviceOf(p) {
  return { name: `port-${p.port}`, protocol: "HTTP", port: p.port, access: "owner", url: p.url };
}

/** @param {Workload} w */
export function sshCommand(w) {
  return w.services.some(isSSH) && command(`warren ssh ${qualifiedName(w)}`);
}

/** @param {Workload} w */
export function links(w) {
  const found = (w.ports ?? []).map((p) => ({ ...serviceOf(p), text: String(p.port) }));
  return [...w.services.map((s) => ({ ...s, text: s.name })), ...found].map((s) => s.url &&
    h("a", { class: "button", href: s.url, target: "_blank", rel: "noopener noreferrer", "data-key": s.name }, s.text, icon("open")));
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
  const [label, iconName, done] = verbs[verb];
  const act = () => request("POST", agentPath(w, verb)).then(() => notify(`${w.name} ${done}.`), notify).then(refresh);
  // A button and its opposite share a key, so the focus stays when one replaces the other.
  const key = verb === "stop" || verb === "start" ? "stop" : "sleep";
  return h("button", { "data-key": key, "aria-label": `${label} ${w.name}`, onclick: act }, icon(iconName), label);
}

/**
 * Returns the Wake or the Sleep button, if either action is possible.
 * @param {Workload} w
 * @param {() => void} refresh
 */
export function sleepButton(w, refresh) {
  if (w.phase === "Sleeping" || w.reason === "CommandEnded") return powerButton(w, "wake", refresh);
  return (w.phase === "Ready" || w.phase === "Waking") && w.stoppable && powerButton(w, "sleep", refresh);
}
