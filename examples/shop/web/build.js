// Bundles the page into a folder, by default dist/.
import { build } from "esbuild";

await build({
  entryPoints: ["shop.jsx", "shop.css", "index.html"],
  outdir: process.argv[2] ?? "dist",
  loader: { ".html": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  jsx: "automatic",
});
