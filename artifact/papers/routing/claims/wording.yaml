# The sentences for the reasons that this paper's rules give. report/templates/wording.yaml explains the format.
macros: |
  {% macro listed(values) %}{{ values | join(", ") | replace("None", "no number") }}{% endmacro %}
  {% macro counted(count, noun) %}{{ count | fmt("g") }} {{ noun }}{{ "s" if count != 1 }}{% endmacro %}
  {% macro depth(layer, n_layers) %}{{ (100 * layer / n_layers) | fmt(".0f") }} % depth{% endmacro %}
  {% macro written(layer, label, n_layers) %}{% if layer is none %}by no layer in a way that lasts{% else %}
    by {{ {"mlp": "the MLP", "attention": "attention"}.get(label, "neither sublayer") }}
    at layer {{ layer }} ({{ depth(layer, n_layers) }}){% endif %}{% endmacro %}
  {% macro by_delimiter(pushes) %}The MLP that writes the wrong answer changes that answer's lead, in logits, by
    {% for name in pushes %}{{ pushes[name] | fmt("+z.2f") }} with {{ name }}s{{ "." if loop.last else ", " }}
    {% endfor %}{% endmacro %}
  {% macro by_digit(wrong, replies) %}Lists of a word get the wrong answer {{ wrong }}.
    {% for digit in replies %}Lists of the digit {{ digit }} get {{ listed(replies[digit]) }}.
    {% endfor %}{% endmacro %}

# Why a claim cannot be tested.
replies_lack_numbers: The model does not do the task, because at least half of its replies contain no number.
replies_are_erratic: The model does not do the task. Its answers neither follow the length nor settle on one number.
never_counts:
  sentence: The model never counts. From {{ lengths[0] }} to {{ lengths[-1] }} words its answer never grows (it is
    {{ answers | join(", then ") }}), so we have no sign of a count that could be overwritten.
  key: The model never counts. It answers {{ answers | join(", then ") }} for lists of {{ lengths[0] }} to
    {{ lengths[-1] }} words
no_wrong_answer: The model does not give a wrong number on the prompt that the paper's tables analyse.
does_not_settle: The model does not settle on one wrong number.
same_first_token: The wrong and the correct number begin with the same token, so the paper's logit lens cannot tell
  them apart.
too_few_prompts: The logit lens can tell the wrong answer from the correct one on fewer than {{ least }} prompts.
no_writer: There is no layer from which the logit lens shows a wrong answer all the way to the output.
writer_is_no_mlp: The wrong answer is not written by an MLP.
writer_is_mostly_no_mlp: On most failing prompts, the wrong answer is not written by an MLP.
other_layer_edited: The experiment intervened at layer {{ layer | text }}, but the wrong answer is written at layer
  {{ lock_in }}.

# Claims 1 to 4.
no_attractor: This is not such a model. No wrong answer lasts for more than {{ counted(lengths | length, "length") }}.
attractor:
  sentence: The model answers {{ answer }} at {{ lengths | length }} tested lengths in a row, from {{ lengths[0] }} to
    {{ lengths[-1] }} words.
  key: It answers {{ answer }} for lists of {{ lengths[0] }} to {{ lengths[-1] }} words
list_tokens:
  sentence: When the list is tokenised {{ "inside the prompt" if in_prompt else "alone" }}, its {{ n }} words are
    {{ tokens }} tokens.{% if tokens != n %} The model answers {{ listed([answer]) }}.{% endif %}
  key: The {{ n }} words are {{ tokens }} tokens
list_entropy: The entropy of attention over the list is {{ p1 | fmt }} nats for the plain list (P1) and {{ p2 | fmt }}
  for the list with an intruder (P2). Uniform attention would give {{ uniform | fmt }}.
head_entropy:
  sentence: A single head spreads its attention over {{ words | fmt(".1f") }} of the {{ n }} words (an entropy of
    {{ entropy | fmt }} nats), on an average that weights each head by its attention to the list.
  key: A typical head attends to {{ words | fmt(".1f") }} of the {{ n }} words
probe_by_layer: The probe's R² is lowest at layer {{ layer }}, where it is {{ r2 | fmt(".3f") }}.
  {% if at_writer is none %}No layer writes a wrong answer.{% else %}At the layer that writes the wrong answer it is
  {{ at_writer | fmt(".3f") }}.{% endif %}
count_probe:
  sentence: In lists of equal length with counts of {{ counts | join(" to ") }}, a probe at layer {{ layer }} has an R²
    of {{ r2.counts | fmt }} on unseen counts and {{ r2.words | fmt }} on unseen words. With untrained weights it has
    {{ untrained | fmt }} on unseen words.
  key: A probe has R² {{ r2.words | fmt }} on unseen words, against {{ untrained | fmt }} with untrained weights
counts_fillers: But the model also counts the filler words, so to it these lists all have the same count.
only_some_layers: only layers {{ layers[0] }} to {{ layers[-1] }}
read_in_some_layers: we found the count at layers {{ layers[0] }} to {{ layers[-1] }}, but not at every layer

# Claims 5 to 8.
written_at_other_depth: the MLP that writes the wrong answer is at layer {{ layer }}, at {{ depth(layer, n_layers) }}
other_depth: layer {{ layer }}, at {{ depth(layer, n_layers) }}
writer: The wrong answer {{ wrong }} is written {{ written(layer, label, n_layers) }}.
writers:
  sentence: '{% for wrong, counts in by_answer.items() %} The wrong answer {{ wrong }} is written
    {% for (layer, label), count in counts.most_common() %} {{ written(layer, label, n_layers) }} on {{ count }} of
    {{ counted(counts.total(), "prompt") }}{{ "." if loop.last else ", and" }}{% endfor %}{% endfor %}'
  key: An MLP writes the wrong answer on {{ writers.elements() | selectattr(1, "eq", "mlp") | list | length }} of
    {{ writers.total() }} prompts
corrupted_earlier: But when the MLP of layer {{ layer }} is zeroed, the later MLP writes the correct count, so it only
  reads out an error that was made earlier.
writes_correct_answers_too: But that MLP also writes the correct answers to shorter lists, and we did not find the
  correct count in its input.
too_few_lengths: The model gives the wrong answer at fewer than two lengths that the logit lens can tell apart.
writer_input:
  sentence: For lists of {{ listed(lengths) }} words, the logit lens shows {{ listed(entering) }} entering the MLP that
    writes the wrong answer.
  key: The number {{ usual }} enters the MLP at {{ entering.count(usual) }} of {{ lengths | length }} lengths
of_word: That is for the word “{{ word }}”.
ablation_changes_output: Zeroing the MLP that writes the wrong answer changes the output for lists of
  {{ listed(lengths) }} words.
ablation_moves_margin: Zeroing the MLP that writes the wrong answer changes no output. It moves the margin toward the
  correct count by {{ delta | fmt("+z.2f") }} logits, and the test requires more than {{ least | fmt("g") }}.
ablations:
  sentence: We zero the MLP that writes the wrong answer and any that contribute at least half as much,
    {{ counted(writers, "MLP") }} in all. That moves the output toward the correct count by {{ delta | fmt("+z.2f") }}
    logits, while zeroing another MLP typically moves it by {{ null | fmt }}.
  key: The wrong answer comes from {{ counted(writers, "MLP") }}, whose zeroing moves the output
    {{ delta | fmt("+z.1f") }} logits toward the correct count
writer_not_engaged: "{{ by_delimiter(pushes) }} It adds too little with spaces for another delimiter to switch it off."
writer_pushes:
  sentence: "{{ by_delimiter(pushes) }}"
  key: With another delimiter, the MLP keeps {{ share_left | fmt("z.0%") }} of its push toward the wrong answer
delimiters_do_not_fix: But the other delimiters do not all fix the model's answer.
delimiters_fix: Yet the other delimiters fix the model's answer.

# Claims 9 to 11.
answer_is_a_prefix: At every length where the model fails, either the count or the wrong answer begins with the other,
  as with 1 and 12.
digits_are_echoed: "{{ by_digit(wrong, replies) }} These replies only repeat the digit, or contain no number."
digit_answers:
  sentence: "{{ by_digit(wrong, replies) }}"
  key: The word lists' wrong answer, {{ wrong }}, is given for {{ attempts.count(wrong) }} of
    {{ counted(attempts | length, "digit list") }}
miscounts_plain_list: The model miscounts a list of {{ n }} words even without an intruder.
miscounts_nearby_lengths: The model is correct at only {{ correct }} of the {{ lengths }} lengths around {{ n }}, so its
  answer of {{ n }} may not come from counting.
intruder_answers:
  sentence: "{% if replies %}For lists of {{ listed(replies) }} words that include one intruder, the model answers
    {{ listed(replies.values()) }}.{% else %}No list with an intruder was tried.{% endif %}"
  key: It misses the intruder in {{ missed }} of {{ counted(replies | length, "list") }}
intruder_attention:
  sentence: In {{ counted(layers, "layer") }} it attends disproportionately to the
    intruder{{ ", compared with the same position of a plain list" if controlled }}.
  key: It attends disproportionately to the intruder in {{ counted(layers, "layer") }}
needs_both_precisions: This test needs routing-robustness in both precisions.
lock_in_layers:
  sentence: Over {{ runs }} runs, the wrong answer is written at layer {{ layers | map("text") | join(" or ") }}.
  key: The wrong answer is written at layer {{ layers | map("text") | join(" or ") }}
lock_in_nearly_ties: But another layer nearly ties with it, so rounding decides whether the runs agree.
