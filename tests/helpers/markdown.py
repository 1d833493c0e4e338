"""Running the code blocks of a documentation page."""

import re
import shlex

from tests.helpers.cli import run_cli


def run_code_blocks(text):
    """Run each Python block and `tubetalk` command, and return the Python blocks' namespace."""
    namespace = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        else:
            for line in code.replace("\\\n", "").splitlines():
                run_cli(*shlex.split(line, comments=True)[1:])
    return namespace
