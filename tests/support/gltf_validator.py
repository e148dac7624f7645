import json
import shutil
import subprocess

import pytest
from filelock import FileLock

VALIDATOR = "gltf-validator@2.0.0-dev.3.10"
VALIDATE = """
const read = (path) => new Uint8Array(require("fs").readFileSync(path));
const validate = (path) => require("gltf-validator").validateBytes(read(path));
Promise.all(process.argv.slice(1).map(validate)).then((all) => console.log(JSON.stringify(all)));
"""


@pytest.fixture(scope="session")
def validator_errors(pytestconfig):
    """Runs the Khronos glTF validator on GLBs. It is installed from npm on first use."""
    if not shutil.which("npm"):
        pytest.skip("the Khronos glTF validator needs Node.js and npm")
    home = pytestconfig.rootpath / ".tools" / VALIDATOR
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not (home / "package-lock.json").exists():
            install = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", home]
            subprocess.run([*install, VALIDATOR], check=True)

    def errors(*paths):
        command = ["node", "--eval", VALIDATE, *paths]
        reports = json.loads(subprocess.check_output(command, cwd=home))
        return [
            (path.name, issue["code"], issue.get("pointer"))
            for path, report in zip(paths, reports, strict=True)
            for issue in report["issues"]["messages"]
            if issue["severity"] == 0
        ]

    return errors
