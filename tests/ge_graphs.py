"""Small GE graphs as text."""

TENSOR = 'dtype: DT_FLOAT shape { dim: 8 } layout: "ND" size: 64'


def op(name, type, *inputs, outputs=(TENSOR,), more="", **attributes):
    edges = "".join(
        f'input: "{each}" ' + ("" if each.endswith("-1") else "input_desc {} ") for each in inputs
    )
    listed = "".join(f'attr {{ key: "{key}" value {{ i: {value} }} }} ' for key, value in attributes.items())
    return f'op {{ name: "{name}" type: "{type}" {edges}{listed}{"".join(f"output_desc {{ {each} }} " for each in outputs)}{more} }}\n'
