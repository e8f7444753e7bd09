// A table's cell: the text that the server wrote for it, as a link if it has one. Never markup.
(window.dashAgGridComponentFunctions ??= {}).Cell = ({ data, colDef }) => {
  const [text, href] = [data?.texts[colDef.field], data?.links[colDef.field]];
  const target = href?.startsWith("https:") ? "_blank" : undefined;
  const className = `cell-${colDef.field}`;
  return href
    ? React.createElement("a", { href, target, rel: "noreferrer", className }, text)
    : React.createElement("span", { title: text, className, "data-value": text }, text);
};

// The grid redraws a cell only if its value or this changes. Without it, a cell would keep the link of an earlier row.
(window.dashAgGridFunctions ??= {}).cellContent = ({ data, colDef }) => `${data?.texts[colDef.field]} ${data?.links[colDef.field]}`;
