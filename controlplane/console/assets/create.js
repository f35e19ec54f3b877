// This module has the pages that create a workspace from a template.

import { APIError, get, getAll, request, resourcePath, waitForOperation } from "./api.js";
import { h, update } from "./dom.js";
import { autoRefresh } from "./live.js";
import { avatar, empty, field, form, heading, note } from "./widgets.js";
import { workloadURL } from "./workload.js";

/** @import {PageContext} from "./live.js" */

/**
 * Returns the templates that a user may use.
 * @param {Caller} me
 */
async function listTemplates(me) {
  /** @type {Team[]} */
  const teams = await getAll("/subscriptions");
  const perTeam = await Promise.all(teams.filter(({ state }) => state === "Registered").map(async (team) => {
    /** @type {Resource<Template>[]} */
    const templates = await getAll(resourcePath(team.name, "", "templates"));
    return templates.map((t) => ({ ...t, team: team.name, namespace: t.id.split("/")[4] }))
      .filter(({ namespace }) => me.admin || team.properties.namespaces?.includes(namespace));
  }));
  return perTeam.flat().sort((a, b) => a.id.localeCompare(b.id));
}

/** @param {PageContext} context */
export function chooseTemplate(context) {
  context.root.append(heading("New workspace", "Choose a template."));
  autoRefresh(context, () => listTemplates(context.me), (templates) => {
    if (templates.length === 0) return empty("There are no templates for you yet", "An administrator publishes them with: warren apply -f deploy/templates");
    return h("div", { class: "templates" }, templates.map(({ id, name, team, namespace, properties }) =>
      h("a", { class: "card", "data-key": id, href: `#/new/${[team, namespace, name].map(encodeURIComponent).join("/")}` },
        h("div", { class: "title" }, avatar(name), h("strong", {}, name)),
        h("p", { class: "muted" }, properties.description),
        note(team === "default" && namespace === "default" ? "" : `team ${team} · namespace ${namespace}`))));
  }, 15_000);
}

/**
 * Returns the control for a parameter, and a function that reads its value.
 * @param {Parameter} p
 * @returns {{control: HTMLElement, read: () => Value}}
 */
function controlFor(p) {
  const name = `parameter-${p.name}`;
  const required = p.default === undefined;
  const choices = p.enum;
  if (choices) {
    const control = h("select", { name }, choices.map((choice) => h("option", { selected: choice === p.default }, String(choice))));
    return { control, read: () => choices[control.selectedIndex] };
  }
  if (p.type === "boolean") {
    const control = h("input", { name, type: "checkbox", checked: p.default === true });
    return { control, read: () => control.checked };
  }
  if (p.type === "string") {
    const control = h("input", { name, required, value: p.default, maxlength: p.maxLength ?? 256, autocomplete: "off", spellcheck: "false" });
    return { control, read: () => control.value };
  }
  const control = h("input", { name, required: true, type: "number", value: p.default, min: p.minimum, max: p.maximum, step: p.type === "integer" ? 1 : "any" });
  return { control, read: () => control.valueAsNumber };
}

/** @param {Parameter} p */
function hintFor(p) {
  return [p.description, p.minimum !== undefined && `${p.minimum} to ${p.maximum}`].filter(Boolean).join(" · ");
}

/**
 * @param {PageContext} context
 * @param {string} team
 * @param {string} namespace
 * @param {string} template
 */
export async function createWorkspace({ root, signal }, team, namespace, template) {
  root.append(h("a", { class: "back", href: "#/new" }, "← Templates"));
  /** @type {Resource<Template>} */
  const { properties } = await get(resourcePath(team, namespace, "templates", template));
  if (signal.aborted) return;
  const name = h("input", { name: "name", required: true, maxlength: 63, autocomplete: "off", spellcheck: "false", placeholder: "studio" });
  const parameters = (properties.parameters ?? []).map((p) => ({ p, ...controlFor(p) }));
  const progress = h("div", { class: "progress", role: "status" });
  // If a workspace that this page created has failed, the user may try again. Any other existing
  // workspace is never overwritten.
  let createdPath = "";

  /** @param {Pick<Operation, "percentComplete" | "properties">} operation */
  const show = (operation) => update(progress,
    h("progress", { max: 100, value: operation.percentComplete || undefined, "aria-label": "Progress" }),
    note(`${operation.properties?.message ?? "Creating it"}. This goes on if you leave the page.`.replace("..", ".")));

  async function create() {
    const path = resourcePath(team, namespace, "workspaces", name.value);
    const body = { properties: { template, parameters: Object.fromEntries(parameters.map(({ p, read }) => [p.name, read()])) } };
    const response = await request("PUT", path, { body, headers: createdPath === path ? {} : { "If-None-Match": "*" } }).catch((error) => {
      throw error instanceof APIError && error.status === 412 ? new Error(`You have a workspace named ${name.value} already.`) : error;
    });
    createdPath = path;
    show({ percentComplete: 0 });
    await waitForOperation(response, show).finally(() => update(progress));
    /** @type {Resource<Workspace>} */
    const workspace = await get(path);
    if (!signal.aborted) location.hash = workloadURL(namespace, workspace.properties.rdeAgent ?? "");
  }

  root.append(heading(`New ${template} workspace`, properties.description), h("div", { class: "card narrow" }, form([
    field("Name", name, "Lower-case letters, digits and hyphens. It becomes part of its addresses."),
    parameters.map(({ p, control }) => field(p.name, control, hintFor(p))),
    progress,
  ], [h("button", { class: "primary" }, "Create workspace")], create)));
  name.focus();
}
