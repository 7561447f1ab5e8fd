// Answers one request, JSON in and JSON out, with Grafana's own @grafana/data.
const data = require("@grafana/data");
globalThis.window = globalThis; // Only after loading: some of its dependencies would then want a document.
globalThis.navigator ??= { languages: ["en"] };

const commands = {
  units: () => data.getValueFormats().flatMap((category) => category.submenu.map((unit) => unit.value)),

  transform({ tables, transformations }) {
    const items = Object.values(data.standardTransformers);
    const byId = new Map(items.map((item) => [item.id, { ...item, transformation: () => item }]));
    data.standardTransformersRegistry.setInit(() => [...byId.values()]);
    const frames = tables.map((fields) => data.toDataFrame({ fields }));
    const columns = (frame) => frame.fields.map((f) => [data.getFieldDisplayName(f, frame), f.values]);
    return new Promise((resolve, reject) =>
      data.transformDataFrame(transformations, frames).subscribe({ next: (f) => resolve(f.map(columns)), error: reject }),
    );
  },
};

const request = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
Promise.resolve(commands[request.command](request)).then((answer) => console.log(JSON.stringify(answer)));
