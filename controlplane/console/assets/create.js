// This module has the pages that create a workspace from a template, a repository or an image.

import { APIError, get, getAll, provider, request, resourcePath, waitForOperation } from "./api.js";
import { h, update } from "./dom.js";
import { autoRefresh } from "./live.js";
import { loadOutput, outputPane } from "./setup.js";
import { avatar, checkbox, empty, field, form, heading, note } from "./widgets.js";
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
    // A workspace from the built-in template expose is of use only to the command of that name.
    return templates.filter((t) => !(t.name === "expose" && t.tags?.builtIn)).map((t) => ({ ...t, team: team.name, namespace: t.id.split("/")[4] }))
      .filter(({ namespace }) => me.admin || team.properties.namespaces?.includes(namespace));
  }));
  return perTeam.flat().sort((a, b) => Number(isDefault(b)) - Number(isDefault(a)) || a.id.localeCompare(b.id));
}

/**
 * Reports whether a template is the one behind "warren create --repo" and "--image".
 * @param {Resource<Template>} template
 */
function isDefault({ name, properties: { allow } }) {
  return name === "default" && Boolean(allow?.repositories?.length || allow?.images?.length);
}

/** @param {PageContext} context */
export function chooseTemplate(context) {
  context.root.append(heading("New workspace", "Start from a repository or an image, or choose a template."));
  autoRefresh(context, () => listTemplates(context.me), (templates) => {
    if (templates.length === 0) return empty("There are no templates for you yet", "Ask an administrator to add you to a team.");
    return h("div", { class: "templates" }, templates.map((t) =>
      h("a", { class: "card", "data-key": t.id, href: `#/new/${[t.team, t.namespace, t.name].map(encodeURIComponent).join("/")}` },
        h("div", { class: "title" }, avatar(t.name), h("strong", {}, isDefault(t) ? "Repository or image" : t.name)),
        h("p", { class: "muted" }, t.properties.description),
        note(t.team === "default" && t.namespace === "default" ? "" : `team ${t.team} · namespace ${t.namespace}`))));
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
 * Returns the fields for what a template lets a workspace be made from, and a function that reads them.
 * @param {Template} template
 */
async function sourceFields({ allow, workload }) {
  const [takesRepo, takesImage, hasSetup] = [allow?.repositories?.length, allow?.images?.length, workload.setup].map(Boolean);
  /** @type {[offered: boolean, property: string, label: string, example: string, hint: string][]} */
  const texts = [
    [takesRepo, "repo", "Repository", "https://git.example.com/team/shop", "It is cloned into the workspace, which follows its devcontainer.json."],
    [takesRepo, "ref", "Branch or tag", "", "Leave it empty for the repository's default branch."],
    [takesImage, "image", "Image", "python:3", "It replaces the image of the template and of devcontainer.json."],
    [hasSetup, "dotfiles", "Dotfiles", "", "A repository with your settings. Warren remembers it for later workspaces; the word none makes it forget."],
  ];
  const inputs = texts.filter(([offered]) => offered).map(([, name, label, placeholder, hint]) =>
    ({ label, hint, input: h("input", { name, placeholder, autocomplete: "off", spellcheck: "false" }) }));
  /** @type {{name: string}[]} */
  const secrets = hasSetup ? await getAll(`${provider}/secrets`) : [];
  const boxes = secrets.map(({ name }) => h("input", { name: "secret", type: "checkbox", value: name }));
  return {
    fields: [
      ...inputs.map(({ label, input, hint }) => field(label, input, hint)),
      hasSetup && h("fieldset", {}, h("legend", {}, "Secrets"), boxes.map((box) => checkbox(box.value, box)),
        note(boxes.length > 0 ? "All code in the workspace can read those that you choose, as variables." : "You have none. Add one with: warren secret set NAME")),
    ],
    read: () => ({
      ...Object.fromEntries(inputs.map(({ input }) => [input.name, input.value.trim() || undefined])),
      secrets: boxes.some((box) => box.checked) ? boxes.filter((box) => box.checked).map((box) => box.value) : undefined,
    }),
  };
}

/**
 * Returns the output of the user's workspace of a name, if it has any yet.
 * @param {string} namespace
 * @param {string} name
 */
async function outputOf(namespace, name) {
  /** @type {Workload[]} */
  const matches = await getAll(`${provider}/workloads`, { name }).catch(() => []);
  const w = matches.find((other) => other.mine && other.namespace === namespace && other.name === name);
  return w?.pod ? loadOutput(w) : "";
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
  const resource = await get(resourcePath(team, namespace, "templates", template));
  const { properties } = resource;
  const source = await sourceFields(properties);
  if (signal.aborted) return;
  const name = h("input", { name: "name", required: true, maxlength: 63, autocomplete: "off", spellcheck: "false", placeholder: "studio" });
  const parameters = (properties.parameters ?? []).map((p) => ({ p, ...controlFor(p) }));
  const progress = h("div", { class: "progress", role: "status" });
  const output = h("div");
  // If a workspace that this page created has failed, the user may try again. Any other existing
  // workspace is never overwritten.
  let createdPath = "";

  /** @param {Pick<Operation, "percentComplete" | "properties">} operation */
  const show = (operation) => update(progress,
    h("progress", { max: 100, value: operation.percentComplete || undefined, "aria-label": "Progress" }),
    note(`${operation.properties?.message ?? "Creating it"}. This goes on if you leave the page.`.replace("..", ".")));

  async function create() {
    const workspaceName = name.value;
    const path = resourcePath(team, namespace, "workspaces", workspaceName);
    const body = { properties: { template, ...source.read(), parameters: Object.fromEntries(parameters.map(({ p, read }) => [p.name, read()])) } };
    const response = await request("PUT", path, { body, headers: createdPath === path ? {} : { "If-None-Match": "*" } }).catch((error) => {
      throw error instanceof APIError && error.status === 412 ? new Error(`You have a workspace named ${workspaceName} already.`) : error;
    });
    createdPath = path;
    show({ percentComplete: 0 });
    update(output);
    // The last output stays on the page if the creation fails.
    const showOutput = async () => {
      const text = signal.aborted ? "" : await outputOf(namespace, workspaceName);
      if (text) update(output, outputPane(text));
    };
    await waitForOperation(response, (operation) => {
      show(operation);
      return showOutput();
    }).catch(async (error) => {
      await showOutput();
      throw error;
    }).finally(() => update(progress));
    /** @type {Resource<Workspace>} */
    const workspace = await get(path);
    if (!signal.aborted) location.hash = workloadURL(namespace, workspace.properties.rdeAgent ?? "");
  }

  root.append(heading(isDefault(resource) ? "New workspace" : `New ${template} workspace`, properties.description), h("div", { class: "card narrow" }, form([
    field("Name", name, "Lower-case letters, digits and hyphens. It becomes part of its addresses."),
    source.fields,
    parameters.map(({ p, control }) => field(p.name, control, hintFor(p))),
    progress,
    output,
  ], [h("button", { class: "primary" }, "Create workspace")], create)));
  name.focus();
}
