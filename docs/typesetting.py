"""What a git host shows by itself, and the site must be taught: mathematics and notebooks.

Mathematics becomes MathML, which browsers draw with no script and no outside request.
"""

import html
import re
from pathlib import Path

import nbformat
from latex2mathml.converter import convert
from markdown import Extension
from markdown.inlinepatterns import InlineProcessor
from markdown.preprocessors import Preprocessor

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
MATHEMATICS = r"\$\$(?P<block>.+?)\$\$|(?<![\w$])\$(?P<inline>[^\s$](?:[^$]*[^\s$])?)\$(?!\d)"


class Mathematics(InlineProcessor):
    def handleMatch(self, match, data):
        display = match.lastgroup
        return self.md.htmlStash.store(convert(match[display], display=display)), match.start(), match.end()


class Notebook(Preprocessor):
    """Replaces a page that has the line ``<!-- notebook: NAME -->`` by that notebook's cells."""

    def run(self, lines):
        named = re.search(r"^<!-- notebook: ([\w-]+) -->$", "\n".join(lines), re.MULTILINE)
        if named is None:
            return lines
        parts = []
        for cell in nbformat.read(NOTEBOOKS / f"{named[1]}.ipynb", as_version=4).cells:
            if cell.cell_type == "markdown":
                parts.append(cell.source)
            else:
                parts += [f"```python\n{cell.source}\n```", *map(self.output, cell.outputs)]
        return "\n\n".join(parts).splitlines()

    def output(self, output):
        forms = output.get("data") or {"text/plain": output.get("text", "")}
        if "image/png" in forms:
            return f"![The figure that this cell draws](data:image/png;base64,{forms['image/png'].strip()})"
        for form in ("text/markdown", "text/latex"):
            if form in forms:
                return forms[form]
        if "text/html" in forms:
            # The theme styles only tables that have no class.
            markup = forms["text/html"].replace(' border="1" class="dataframe"', "")
            return self.md.htmlStash.store(f"<div>{markup}</div>")
        return self.md.htmlStash.store(f"<pre><code>{html.escape(forms['text/plain'])}</code></pre>")


class Typesetting(Extension):
    def extendMarkdown(self, md):
        # After code spans and before escapes; after whitespace is tidied and before code blocks are read.
        md.inlinePatterns.register(Mathematics(MATHEMATICS, md), "mathematics", 185)
        md.preprocessors.register(Notebook(md), "notebook", 29)


def makeExtension(**options):
    return Typesetting(**options)
