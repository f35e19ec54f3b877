// This module has the dialogs that change a workspace's services.

import { get, request, resourcePath, waitForOperation } from "./api.js";
import { h } from "./dom.js";
import { dialog, field, notify } from "./widgets.js";
import { workspacePath } from "./workload.js";

/** These are the values of a template's maxAccess, from the narrowest to the widest. */
const accessLevels = ["owner", "shared", "authenticated", "public"];

/** @type {Record<string, string>} */
export const accessLabels = { owner: "Private", authenticated: "Anyone signed in", public: "Public" };

/**
 * Returns a workspace's service overrides, its template's limit, and a function that saves an override.
 * @param {Workload} w
 * @param {() => void} refresh
 */
async function loadOverrides(w, refresh) {
  /** @type {[Resource<Workspace>, Resource<Template>]} */
  const [workspace, template] = await Promise.all([get(workspacePath(w)), get(resourcePath(w.team ?? "", w.namespace, "templates", w.template ?? ""))]);
  return {
    overrides: new Map(Object.entries(workspace.properties.services ?? {})),
    maxLevel: accessLevels.indexOf(template.properties.sharing?.maxAccess ?? "shared"),
    /**
     * @param {string} name
     * @param {object | null} override
     */
    async save(name, override) {
      const body = { properties: { services: { [name]: override } } };
      // If-Match keeps this write from restoring a share that was removed in the meantime.
      await waitForOperation(await request("PATCH", workspacePath(w), { body, headers: { "If-Match": workspace.etag } }));
      refresh();
    },
  };
}

/**
 * @param {Workload} w
 * @param {WorkloadService} service
 * @param {() => void} refresh
 */
export async function share(w, service, refresh) {
  const { overrides, maxLevel, save } = await loadOverrides(w, refresh);
  const found = !w.services.some((s) => s.name === service.name);
  const override = found ? undefined : overrides.get(service.name);
  const isShell = service.protocol === "SSH";
  const allowed = Object.keys(accessLabels)
    .filter((a) => a === service.access || (accessLevels.indexOf(a) <= maxLevel && !(isShell && a === "public")));
  const access = h("select", { name: "access" }, allowed.map((a) => h("option", { value: a, selected: a === service.access }, accessLabels[a])));
  const people = h("textarea", { name: "sharedWith", rows: 3, spellcheck: "false", autofocus: true, placeholder: "bob@example.com\ngroup:design" }, override?.sharedWith?.join("\n"));
  // An override that the template forbids now would apply again if the template allowed it later.
  const requested = override?.access ?? service.access;
  const shared = service.access !== "owner" || requested !== "owner" || override?.sharedWith?.length;
  dialog(`Share ${service.name}`, [
    isShell && h("p", { class: "warning" }, "Sharing this gives others a shell, which exposes the workspace's secrets and files."),
    found && h("p", {}, "This adds the port to the workspace's services. Its link stays the same."),
    field("Access", access, maxLevel < accessLevels.length - 1 ? "The template limits how widely it can be shared." : ""),
    field("People and groups", people, "One on each line. They get in while it is private, and can do there all that you can."),
  ], [
    h("button", { class: "primary" }, "Save"),
    shared ? h("button", { value: "unshare" }, "Stop sharing") : null,
    override?.port ? h("button", { value: "remove", class: "danger" }, "Remove port") : null,
  ], async (choice) => {
    const sharedWith = choice ? [] : people.value.split("\n").map((line) => line.trim()).filter(Boolean);
    const wanted = choice ? "owner" : access.value;
    await save(service.name, choice === "remove" ? null : {
      ...(found && { port: service.port, protocol: null, rewriteHost: null }),
      // The server opens a shell only for a share that says SSH.
      ...(isShell ? { protocol: "SSH", port: null, rewriteHost: null } : override?.protocol === "SSH" && { protocol: null }),
      access: !found && wanted === service.access && wanted === requested ? undefined : wanted,
      sharedWith: sharedWith.length > 0 ? sharedWith : null,
    });
    notify(`${service.name} is ${choice === "remove" ? "removed" : "saved"}.`);
  });
}

/**
 * @param {Workload} w
 * @param {() => void} refresh
 */
export async function addPort(w, refresh) {
  const { save } = await loadOverrides(w, refresh);
  const name = h("input", { name: "name", required: true, maxlength: 63, autocomplete: "off", placeholder: "preview" });
  const port = h("input", { name: "port", required: true, type: "number", min: 1, max: 65535, placeholder: "5173" });
  const protocol = h("select", { name: "protocol" }, h("option", {}, "HTTP"), h("option", {}, "TCP"), h("option", {}, "UDP"));
  dialog("Add a port", [
    field("Name", name, "Lower-case letters, digits and hyphens. It becomes part of the address."),
    field("Port", port, "Where it listens in the workspace. It is private until you share it."),
    field("Protocol", protocol),
  ], [h("button", { class: "primary" }, "Add")], async () => {
    if (w.services.some((s) => s.name === name.value)) throw new Error(`There is a service named ${name.value} already.`);
    // The name may be that of a service that was shared before its template dropped it.
    await save(name.value, { port: port.valueAsNumber, protocol: protocol.value, access: null, sharedWith: null, rewriteHost: null });
    notify(`${name.value} is added.`);
  });
}
