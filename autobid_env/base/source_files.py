"""Find a user's Python file's local imports, and detect edits to any of these files."""

import ast
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path


def find_source_files(path: Path) -> list[Path]:
    """Return `path`, then the local modules that it imports transitively, breadth first.

    The search is static, so it includes imports inside functions and ignores `sys.modules`.
    """
    path = path.expanduser().resolve()
    if not path.is_file():
        return []
    files, search_path = [path], [path.parent, find_import_root(path)]
    for file in files:
        for imported in _iter_imported_files(file, search_path):
            if imported not in files:
                files.append(imported)
    return files


def find_import_root(path: Path) -> Path:
    """Return the nearest parent directory that is not a package."""
    return next(parent for parent in path.parents if not (parent / "__init__.py").exists())


def hash_source_files(path: Path) -> list[str]:
    """Return the SHA-256 of each of `find_source_files(path)`."""
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in find_source_files(path)]


def check_source_unchanged(path: Path, recorded_hashes: Sequence[str], directory: Path) -> None:
    """Raise ValueError if the code differs from that which trained the weights in `directory`."""
    files, hashes = find_source_files(path), hash_source_files(path)
    for file, current, recorded in zip(files, hashes, recorded_hashes, strict=False):
        if current != recorded:
            raise ValueError(
                f"{file} has changed since it was trained in {directory}. Delete that directory "
                "to train it again, or choose another --out"
            )


def _iter_imported_files(file: Path, search_path: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # reported when the file is executed
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules, directories = [alias.name for alias in node.names], search_path
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            directories = [*file.parents[node.level - 1 : node.level]] or search_path
        else:
            continue
        for directory in directories:
            for module in modules:
                yield from _iter_module_files(directory, module)


def _iter_module_files(directory: Path, module: str) -> Iterator[Path]:
    """Yield the files that importing the dotted name `module` from `directory` executes."""
    for part in module.split("."):
        candidates = directory / part / "__init__.py", directory / f"{part}.py"
        yield from (candidate.resolve() for candidate in candidates if candidate.is_file())
        directory /= part
