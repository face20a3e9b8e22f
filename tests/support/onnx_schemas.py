"""Compares sard's schemas with those of the installed onnx package."""

from collections import defaultdict

import onnx
from onnx.defs import OpSchema

import sard


def by_operator(schemas):
    found = defaultdict(dict)
    for schema in schemas:
        found[schema.name, schema.domain][schema.since_version] = schema
    return found


THEIRS = by_operator(onnx.defs.get_all_schemas_with_history())
OURS = by_operator(sard.registry.schemas(history=True))


def their_facts(schema):
    facts = {
        "deprecated": schema.deprecated,
        "experimental": schema.support_level == OpSchema.SupportType.EXPERIMENTAL,
        "input counts": (schema.min_input, schema.max_input),
        "output counts": (schema.min_output, schema.max_output),
    }
    for side, ports in (("input", schema.inputs), ("output", schema.outputs)):
        for i, port in enumerate(ports):
            facts[f"{side} {i}"] = (port.name, port.type_str.replace(" ", ""), port.option.name)
            facts[f"{side} {i} differentiability"] = port.differentiation_category.name
            if port.option.name == "Variadic":
                facts[f"{side} {i} (homogeneous, arity)"] = (port.is_homogeneous, port.min_arity)
    for name, attribute in schema.attributes.items():
        facts[f"attribute {name} (type, required)"] = (int(attribute.type), attribute.required)
        if attribute.default_value.type:
            default = onnx.helper.get_attribute_value(attribute.default_value)
            facts[f"attribute {name} default"] = sard.Attribute(name, default).value
    for constraint in schema.type_constraints:
        facts[f"constraint {constraint.type_param_str}"] = type_names(constraint.allowed_type_strs)
    return facts


def our_facts(schema):
    unlimited = 2**31 - 1
    facts = {
        "deprecated": schema.deprecated,
        "experimental": schema.experimental,
        "input counts": (
            schema.min_inputs,
            unlimited if schema.max_inputs is None else schema.max_inputs,
        ),
        "output counts": (schema.min_outputs, schema.max_outputs or unlimited),
    }
    categories = {None: "Unknown", True: "Differentiable", False: "NonDifferentiable"}
    for side, ports in (("input", schema.inputs), ("output", schema.outputs)):
        for i, port in enumerate(ports):
            option = "Variadic" if port.variadic else "Optional" if port.optional else "Single"
            facts[f"{side} {i}"] = (port.name, port.type.replace(" ", ""), option)
            facts[f"{side} {i} differentiability"] = categories[port.differentiable]
            if port.variadic:
                facts[f"{side} {i} (homogeneous, arity)"] = (port.homogeneous, port.min_arity)
    for spec in schema.attributes:
        facts[f"attribute {spec.name} (type, required)"] = (int(spec.type), spec.required)
        if spec.default:
            facts[f"attribute {spec.name} default"] = spec.default.value
    for constraint in schema.constraints:
        facts[f"constraint {constraint.name}"] = type_names(constraint.allowed)
    return facts


def type_names(names):
    """onnx spells a map's values as "float" in one place and "tensor(float)" in another."""
    names = {name.replace(" ", "") for name in names}
    return {x.replace("tensor(", "").rstrip(")") if "map(" in x else x for x in names}


def differences(ours, theirs):
    for key in sorted(ours.keys() | theirs.keys()):
        got, want = ours.get(key, "absent"), theirs.get(key, "absent")
        if got != want and isinstance(got, set) and isinstance(want, set):
            yield f"{key} lacks {sorted(want - got)}, and has in excess {sorted(got - want)}"
        elif got != want:
            yield f"{key} is {got!r}, but in onnx {want!r}"


def report_on(operator):
    """How the operator differs, in all its versions."""
    ours, theirs = OURS[operator], THEIRS[operator]
    versions = defaultdict(list)
    for version in sorted(ours.keys() & theirs.keys()):
        for difference in differences(our_facts(ours[version]), their_facts(theirs[version])):
            versions[difference].append(version)
    report = [f"versions {found}: {difference}" for difference, found in versions.items()]
    if ours.keys() != theirs.keys():
        report.append(f"the versions are {sorted(ours)}, but in onnx {sorted(theirs)}")
    if not all(schema.doc for schema in ours.values()):
        report.append("it has no doc")
    return report


NOT_IN_ONNX = {key for key in OURS if key[1] == "com.microsoft"}
OPERATORS = sorted(THEIRS.keys() | OURS.keys() - NOT_IN_ONNX)
