# The sentences for the reasons that any paper's claims can have. Each paper has a wording.yaml for its own reasons.
#
# An entry is a Jinja template under the reason's name, and its variables are the reason's figures. To give it a short
# form for lists and tables, write two templates under `sentence` and `key`. A file's `macros` serve all its entries,
# and the macro `terms` is a paragraph that defines the terms in them.
# The filter `fmt` takes a Python format and by default gives two decimals. `text` spells a value as cells.csv does.
missing_exhibit: This test needs values of {{ exhibit }} that were not measured.
not_a_number: In {{ cell.exhibit }}, {{ cell.name }} is '{{ cell.value }}', which is not a number.
no_value: In {{ cell.exhibit }}, {{ cell.name }} has no value.
too_close:
  sentence: But the result is too close to call, because
    {{ {"tie_or_seed":"a near tie or another seed", "rounding":"rounding", "several_ties":"near ties"}[cause] }}
    in {{ exhibit }} could change it.
  key: The result is too close to call.
parallel_sublayers: This model runs attention and the MLP in parallel, so no MLP reads what attention has just written.
true_of_some_models: It is true of {{ models | join(", ") }}.
testable_on_no_model: The claim cannot be tested on any of these models.
true_of_no_model: It is true of none of these models, not even of the paper's examples, {{ examples | join(", ") }}.
shown_on_no_model: We did not find it in any of these models, but it may be true of others.
