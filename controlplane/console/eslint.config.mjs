import { createRequire } from "node:module";
import { URL } from "node:url";

// The packages are where "make tools" puts them.
const require = createRequire(new URL("../../.tools/npm/", import.meta.url));

export default [
  require("@eslint/js").configs.recommended,
  {
    files: ["assets/*.js"],
    languageOptions: { globals: require("globals").browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: "Build elements with h()." })),
      ],
    },
  },
];
