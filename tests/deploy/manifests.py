import subprocess

import yaml

from tests.support.programs import require


def build(deploy, name):
    """The objects of one kustomization, by kind."""
    text = subprocess.check_output([require("kustomize"), "build", deploy / "kubernetes" / name], text=True)
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def example_pod(deploy):
    return build(deploy, "example")["Job"]["spec"]["template"]
