// This module has the links that open a workload in an editor on the user's machine.

import { h } from "./dom.js";
import { command, icon, note, section } from "./widgets.js";
import { isSSH, qualifiedName } from "./workload.js";

/**
 * Returns each editor's name and link. The host is the one that "warren config-ssh" sets up.
 * @param {Workload} w
 */
function editors(w) {
  const host = `${qualifiedName(w)}.warren`;
  // A repository can choose the folder. It must not change the host, as ".." in a link would.
  const segments = (w.folder ?? "").split("/").filter((segment) => !/^\.{0,2}$/.test(segment));
  const path = `/${segments.map(encodeURIComponent).join("/")}`;
  // Gateway wants a user, and built-in SSH takes any.
  const user = w.sshUser ?? (w.services.find(isSSH)?.protocol === "SSH" && "warren");
  const gateway = Object.entries({ type: "ssh", deploy: "true", host, port: "22", ...(user && { user }), projectPath: `/${segments.join("/")}` });
  return [
    ["VS Code", `vscode://vscode-remote/ssh-remote+${host}${path}`],
    ["Cursor", `cursor://vscode-remote/ssh-remote+${host}${path}`],
    ["JetBrains Gateway", `jetbrains-gateway://connect#${gateway.map(([key, value]) => `${key}=${encodeURIComponent(value)}`).join("&")}`],
    ["Zed", `zed://ssh/${host}${w.folder ? path : "/~"}`],
  ];
}

/** @param {Workload} w */
export function editorLinks(w) {
  return w.services.some(isSSH) && section("Open in", null, h("div", { class: "card advice" },
    h("div", { class: "actions" }, editors(w).map(([name, href]) => h("a", { class: "button", href }, name, icon("open")))),
    h("div", { class: "actions" }, note("The links work after you have run this once on your machine:"), command("warren config-ssh"))));
}
