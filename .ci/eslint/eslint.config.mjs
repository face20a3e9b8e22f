import js from "@eslint/js";
import globals from "globals";

// Names from a model must stay text, so nothing may parse a string as HTML or as code.
const parsers = ["innerHTML", "outerHTML", "insertAdjacentHTML", "write"];

export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...parsers.map((property) => ({ property }))],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
