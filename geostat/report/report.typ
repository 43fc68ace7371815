// The document arrives as JSON. Typst shows a string as it is, and never reads it as markup.
#let data = json(bytes(sys.inputs.data))
#let ink = rgb("#17466b")
#let fills = (pass: rgb("#dceefa"), fail: rgb("#fbdfd0"), inconclusive: rgb("#fdf1cc"))

#set document(title: data.title, date: none)
#set text(font: "DejaVu Sans", size: 9pt, fill: rgb("#222222"), lang: "en", ligatures: false)
#set par(leading: 0.62em, spacing: 1em)
#set page(
  paper: "a4",
  margin: (x: 20mm, y: 20mm),
  header: context if counter(page).get().first() > 1 { text(7.5pt, fill: luma(90), data.header) },
  footer: context align(right, text(7.5pt, fill: luma(90), counter(page).display("1 / 1", both: true))),
)
#show heading.where(level: 1): it => block(above: 2em, below: 1em, sticky: true, text(13pt, fill: ink, it))
#show heading.where(level: 2): it => block(above: 1.5em, below: 0.8em, sticky: true, text(10pt, it))

// A long name with no spaces may break anywhere, so that it cannot run over its neighbour.
#let breakable(value, most: 30) = {
  show regex("\S{" + str(most) + ",}"): it => it.text.clusters().map(box).join()
  value
}
#let note(value) = text(7.5pt, fill: luma(80), breakable(value))

#let grid-of(item) = layout(page-size => {
  let width = item.rows.first().len()
  let size = if width > 5 { 7.2pt } else { 8pt }
  let natural(x) = calc.max(..item.rows.map(row => measure(text(size, weight: if item.tones.len() > 0 and x == width - 1 { "bold" } else { "regular" }, row.at(x))).width)) + 9pt
  let figures = range(item.text_columns, width).map(x => {
    let words = if item.header.len() > 0 { item.header.at(x) } else { "" }
    calc.max(natural(x), calc.min(measure(text(size, weight: "bold", words)).width, 75pt) + 9pt)
  })
  let columns = if item.style == "form" {
    (auto, 1fr, 0.6fr, 1fr)
  } else if item.style == "code" {
    (1fr, auto)
  } else if item.text_columns == width and width == 2 and item.header.len() > 0 {
    (2fr, 3fr)
  } else if item.text_columns == width {
    range(width).map(x => if x == calc.max(1, width - 2) { 1fr } else { auto })
  } else if item.text_columns > 1 {
    (1fr,) * item.text_columns + figures.map(own => own + 6pt)
  } else {
    // Figures never wrap. The names get what they need of the rest, and the columns share what is spare.
    let name = calc.max(natural(0), 60pt)
    let spare = calc.max(page-size.width - figures.sum() - name, 0pt) / width
    (1fr,) + figures.map(own => own + spare)
  }
  let cell(value, x, y) = {
    let tone = if x == width - 1 { item.tones.at(y, default: "") } else { "" }
    if tone in fills {
      table.cell(fill: fills.at(tone), strong(value))
    } else if item.style == "code" and x == 1 {
      text(7pt, font: "DejaVu Sans Mono", value)
    } else if x < item.text_columns { breakable(value, most: if x == 0 and item.text_columns == 1 { 14 } else { 30 }) } else { value }
  }
  let head = if item.header.len() > 0 { (table.header(..item.header.map(value => strong(breakable(value, most: 14)))),) } else { () }
  set text(size)
  table(
    columns: columns,
    inset: (x: 4pt, y: if item.style == "form" { 9pt } else { 3.4pt }),
    align: (x, y) => (if x < item.text_columns { left } else { right }) + (if y == 0 and head.len() > 0 { bottom } else { top }),
    stroke: (x, y) => (bottom: if (y == 0 and head.len() > 0) or item.style == "form" { 0.6pt + luma(90) } else { 0.3pt + luma(215) }),
    ..head,
    ..item.rows.enumerate().map(((y, row)) => row.enumerate().map(((x, value)) => cell(value, x, y))).flatten(),
  )
})

#let show-block(item) = {
  if item.kind == "heading" {
    heading(level: 2, item.text)
  } else if item.kind == "bullets" {
    list(spacing: 0.8em, ..item.items.map(breakable))
  } else if item.kind == "chart" {
    block(breakable: false, above: 1.3em, below: 1.3em, {
      image(bytes(item.svg), format: "svg", width: 100%, alt: item.caption)
      block(above: 0.5em, note(item.caption))
    })
  } else if item.kind == "grid" {
    block(breakable: item.rows.len() > 12, above: 1.2em, below: 1.2em, {
      if item.title != "" { block(sticky: true, below: 0.5em, strong(item.title)) }
      grid-of(item)
      if item.note != "" { block(above: 0.7em, note(item.note)) }
    })
  } else if item.tone in fills {
    block(fill: fills.at(item.tone), inset: 8pt, width: 100%, strong(item.text))
  } else if item.tone in ("finding", "accepted") {
    let (fill, edge) = if item.tone == "finding" { (fills.inconclusive, rgb("#b35900")) } else { (luma(242), luma(136)) }
    block(fill: fill, stroke: (left: 2.5pt + edge), inset: (x: 8pt, y: 5pt), width: 100%, spacing: 0.6em, breakable(item.text))
  } else if item.tone == "note" {
    block(note(item.text))
  } else if item.tone == "formula" {
    block(sticky: true, width: 100%, align(center, text(font: "DejaVu Sans Mono", item.text)))
  } else if item.tone == "missing" {
    block(text(fill: rgb("#8a4b00"), style: "oblique", item.text))
  } else {
    block(breakable(item.text))
  }
}

// The first page is set smaller until it fits.
#let first-page = {
  show heading.where(level: 2): it => block(above: 1.1em, below: 0.7em, text(10pt, weight: "bold", it.body))
  block(text(15pt, weight: "bold", fill: ink, breakable(data.title)))
  block(above: 0.8em, note(data.subtitle))
  data.overview.map(show-block).join()
}
#layout(size => {
  let fits(ratio) = measure(block(width: size.width / ratio, first-page)).height * ratio <= size.height
  let ratio = range(100, 55, step: -4).map(n => n / 100).find(fits)
  if ratio == none { first-page } else {
    scale(ratio * 100%, origin: top + left, reflow: true, block(width: size.width / ratio, first-page))
  }
})
#pagebreak(weak: true)
#outline(title: "Contents", depth: 1)
#for (place, section) in data.sections.enumerate() {
  heading(level: 1, str(place + 1) + ". " + section.title)
  section.blocks.map(show-block).join()
}
