// This module has the administrators' pages about the installation.

import { APIError, get, provider, resourcePath } from "./api.js";
import { h } from "./dom.js";
import { autoRefresh, Pager } from "./live.js";
import { ago } from "./time.js";
import { badge, empty, heading, note, section, table } from "./widgets.js";

/** @import {PageContext} from "./live.js" */

/** @type {Record<string, string>} */
const tones = { awake: "good", asleep: "info", announced: "busy", waking: "busy" };

/** @param {PageContext} context */
export function system(context) {
  context.root.append(heading("System", "What carries the traffic, and what decides on sleep."));
  /** @returns {Promise<[Installation, Page<XDSProxy>]>} */
  const load = () => Promise.all([get(`${provider}/installation`), get(`${provider}/proxies`)]);
  autoRefresh(context, load, ([{ leader, nodes }, { value: proxies }]) => [
    section("Leader", null, h("div", { class: "card status" }, leader ?
      [badge("Leading", "good"), h("p", {}, h("strong", {}, leader.name), `, elected ${ago(leader.elected)}`)] :
      [badge("Electing", "busy"), h("p", {}, "No control plane leads. Status, sleep and wake wait until one does.")])),
    section("Gateways and Envoys", null, proxies.length === 0 ? empty("None is connected") :
      table(["Name", "Configuration", "Address", "Control plane", "Connected"], proxies.map((p) => ({
        key: p.name + p.address,
        cells: [
          [h("strong", {}, p.name), note([p.kind, p.version].filter(Boolean).join(" · "))],
          [p.inSync ? badge("In sync", "good") : badge("Behind", "bad"), note(p.lastRejection && `Last rejection: ${p.lastRejection.reason}`)],
          p.address, p.controlPlane, ago(p.connected),
        ],
      })))),
    section("Nodes", null, nodes.length === 0 ? empty("No node daemon reports", "Only annotated Kubernetes Services need them.") :
      table(["Name", "State", "Watching since"], nodes.map((n) => ({
        key: n.name,
        cells: [h("strong", {}, n.name), [n.problem ? badge("Missing traffic", "bad") : badge("Watching", "good"), note(n.problem)], ago(n.watchingSince)],
      })))),
  ], 5000);
}

/** @param {PageContext} context */
export function annotatedServices(context) {
  context.root.append(heading("Services", "Kubernetes Services that are annotated to scale to zero."));
  const pager = new Pager();
  /** @returns {Promise<Counted<AnnotatedService> | undefined>} */
  const load = () => get(resourcePath("default", "", "services"), pager.query()).catch((error) => {
    if (!(error instanceof APIError && error.status === 409)) throw error;
  });
  /** @type {() => void} */
  const refresh = autoRefresh(context, load, (page) => {
    if (!page) return empty("This installation puts no Service to sleep", "On Kubernetes, the chart's value node.enabled switches that on.");
    if (page.total === 0) return empty("No Service is annotated", "Give one scale-to-zero/reference and scale-to-zero/scale-down-time.");
    return [
      table(["Name", "State", "Workload", "Sleeps after", "Last traffic"], page.value.map(({ name, namespace, properties: s }) => ({
        key: `${namespace}/${name}`,
        cells: [
          [h("strong", {}, name), note(namespace)], [badge(s.phase, tones[s.phase] ?? "plain"), note(s.blockedMessage)],
          s.workload, s.idleTime?.replace(/^\d+$/, "$&s"), s.lastActivity && [ago(s.lastActivity), note(s.seenBy)],
        ],
      }))),
      pager.controls(page, refresh),
    ];
  }, 15_000);
}
