"""How a file was saved, where its name and content do not say."""

from dataclasses import dataclass, fields

from geostat.exceptions import InputError
from geostat.inputs.options import check_choice, check_count


@dataclass(frozen=True)
class Layout:
    """The command line's flags for a file. None leaves the matter to the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_rows: int = 0
    skip_footer: int = 0

    def __post_init__(self) -> None:
        check_choice("--decimal", "." if self.decimal is None else self.decimal, (".", ","))
        check_count("--skip-rows", self.skip_rows, least=0)
        check_count("--skip-footer", self.skip_footer, least=0)
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter must be one character, or the word tab, not {self.delimiter!r}.")

    def allow(self, kind: str, *allowed: str) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            is_idle = value == option.default or (option.name, value) == ("decimal", ".")
            if option.name not in allowed and not is_idle:
                flag = "--" + option.name.replace("_", "-")
                raise InputError(f"{flag} does not apply to a {kind} file. Leave it out.")
