# The sentences for the reasons that this paper's rules give. report/templates/wording.yaml explains the format.
macros: |
  {% macro terms() %}The “logit lens” applies the model's final norm and unembedding to the hidden state in the middle
    of the network, to show which number the model would give at that point. The attention or MLP sublayer after which
    the lens shows the wrong answer all the way to the output is said to “write” that answer. A “probe” is a linear
    regression from the last token's hidden state to the count. An “intruder” is one other word in a list of a repeated
    word, such as one “banana” among apples.{% endmacro %}
  {% macro listed(values) %}{% for value in values %}{{ "no number" if value is none else value }}
    {{- " and " if loop.revindex == 2 else ", " if not loop.last }}{% endfor %}{% endmacro %}
  {% macro counted(count, noun) %}{{ count | fmt("g") }} {{ noun }}{{ "s" if count != 1 }}{% endmacro %}
  {% macro depth(layer, n_layers) %}{{ (100 * layer / n_layers) | fmt(".0f") }} % depth{% endmacro %}
  {% macro written(layer, label, n_layers) %}{% if layer is none %}by no single layer{% else %}
    by {{ {"mlp": "the MLP", "attention": "attention"}.get(label, "neither sublayer") }}
    at layer {{ layer }} ({{ depth(layer, n_layers) }}){% endif %}{% endmacro %}
  {% macro by_delimiter(pushes) %}{% for name in pushes %}{{ pushes[name] | fmt("+z.2f") }}
    {{ "logits" if loop.first }} with {{ name }}s{{ " and " if loop.revindex == 2 else ", " if not loop.last }}
    {%- endfor %}{% endmacro %}
  {% macro by_digit(wrong, replies) %}Lists of a repeated word get the wrong answer {{ wrong }}.
    {% for digit in replies %}When the digit {{ digit }} is repeated instead, the model answers
    {{ listed(replies[digit]) }}{{ " at the tested lengths" if replies[digit][1:] }}. {% endfor %}{% endmacro %}

# Why a claim cannot be tested.
replies_lack_numbers: The model does not do the task, because at least half of its replies contain no number.
replies_are_erratic: The model does not do the task. Its answers neither follow the length of the list nor settle on one
  number.
never_counts:
  sentence: The model never counts. From {{ lengths[0] }} to {{ lengths[-1] }} words its answer never grows (it is
    {{ answers | join(", then ") }}), so we have no sign of a count that could be overwritten.
  key: The model never counts. It answers {{ answers | join(", then ") }} for lists of {{ lengths[0] }} to
    {{ lengths[-1] }} words.
no_wrong_answer: The claim is about a wrong answer, and the model does not give one on the prompt that the paper's
  tables analyse.
does_not_settle: The claim is about a wrong answer that stays the same as the list grows, and this model has none.
same_first_token: The wrong and the correct number begin with the same token, so the paper's logit lens cannot tell
  them apart.
too_few_prompts: The test needs {{ least }} prompts on which the logit lens can tell the wrong answer from the correct
  one, and there are fewer.
no_writer: There is no layer from which the logit lens shows a wrong answer all the way to the output.
writer_is_no_mlp: The claim is about an MLP that writes the wrong answer, and in this model no MLP does.
writer_is_mostly_no_mlp: The claim is about an MLP that writes the wrong answer, and on most of the miscounted prompts
  no MLP does.
other_layer_edited: The experiment intervened at layer {{ layer | text }}, but the wrong answer is written at layer
  {{ lock_in }}.

# Claims 1 to 4.
no_attractor: This model does not get stuck on one number. No wrong answer lasts for more than
  {{ counted(lengths | length, "tested length") }} in a row.
attractor:
  sentence: The model gives the wrong answer {{ answer }} at {{ lengths | length }} tested lengths in a row, from
    {{ lengths[0] }} to {{ lengths[-1] }} words.
  key: The model wrongly answers {{ answer }} for lists of {{ lengths[0] }} to {{ lengths[-1] }} words.
list_tokens:
  sentence: When the list is tokenised {{ "inside the prompt" if in_prompt else "alone" }}, its {{ n }} words are
    {{ tokens }} tokens.{% if tokens != n %} The model answers {{ listed([answer]) }}.{% endif %}
  key: A list of {{ n }} words is {{ tokens }} tokens long.
list_entropy: The entropy of the last token's attention over the list is {{ p1 | fmt }} nats for the plain list and
  {{ p2 | fmt }} for the list with an intruder. Uniform attention would give {{ uniform | fmt }}, and attention to a
  single word would give 0.
head_entropy:
  sentence: A typical head spreads its attention over {{ words | fmt(".1f") }} of the {{ n }} words, which is an entropy
    of {{ entropy | fmt }} nats. This average weights each head by how much it attends to the list.
  key: A typical head spreads its attention over {{ words | fmt(".1f") }} of the {{ n }} words.
probe_by_layer: The probe's R² is lowest at layer {{ layer }}, where it is {{ r2 | fmt(".3f") }}.
  {% if at_writer is none %}No layer writes a wrong answer.{% else %}At the layer that writes the wrong answer it is
  {{ at_writer | fmt(".3f") }}.{% endif %}
count_probe:
  sentence: We probed layer {{ layer }} on lists that all have the same length, and in which the counted word occurs
    {{ counts | join(" to ") }} times. The probe has an R² of {{ r2.counts | fmt }} on counts that it was not fitted to,
    and {{ r2.words | fmt }} on words that it was not fitted to. With untrained weights, the score on those words is
    {{ untrained | fmt }}.
  key: With the list's length fixed, a probe at layer {{ layer }} has an R² of {{ r2.words | fmt }} on new words,
    against {{ untrained | fmt }} with untrained weights.
counts_fillers: But the model also counts the other words that fill these lists up to one length, so for it they all
  have the same count.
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
  key: The wrong answer is written by an MLP on {{ writers.elements() | selectattr(1, "eq", "mlp") | list | length }} of
    {{ writers.total() }} miscounted prompts.
corrupted_earlier:
  sentence: But when the MLP of layer {{ layer }} is zeroed, the later MLP writes the correct count, so it only reads
    out an error that was made earlier.
  key: The error already arises in the MLP of layer {{ layer }}.
writes_correct_answers_too:
  sentence: But that MLP also writes the correct answers to shorter lists, and we did not find the correct count in its
    input, so it may only read out a count that is already wrong.
  key: The MLP may only read out a count that is already wrong.
too_few_lengths: The test needs two miscounted lengths whose correct counts look different to the logit lens, and there
  are fewer.
writer_input:
  sentence: For lists of {{ listed(lengths) }} words, the logit lens shows the numbers {{ listed(entering) }} at the
    input of the MLP that writes the wrong answer.
  key: The logit lens shows {{ usual }} at the MLP's input for {{ entering.count(usual) }} of {{ lengths | length }}
    lengths.
of_word: Those are lists of the word “{{ word }}”.
ablation_changes_output: Zeroing the MLP that writes the wrong answer changes the output for lists of
  {{ listed(lengths) }} words.
ablation_moves_margin: Zeroing the MLP that writes the wrong answer changes no output. It changes the correct count's
  logit, relative to the wrong answer's, by {{ delta | fmt("+z.2f") }}, and the test requires more than
  {{ least | fmt("g") }}.
ablations:
  sentence: We zeroed the MLP that writes the wrong answer together with any other that contributes at least half as
    much to it. That is typically {{ counted(writers, "MLP") }}, and the paper names one or two. It moves the output
    toward the correct count by {{ delta | fmt("+z.2f") }} logits, while zeroing one of the other MLPs typically moves
    it by {{ null | fmt }}.
  key: The wrong answer typically depends on {{ counted(writers, "MLP") }}, where the paper names one or two. Zeroing
    {{ "it" if writers == 1 else "them" }} moves the output {{ delta | fmt("+z.1f") }} logits toward the correct count.
writer_not_engaged:
  sentence: On at least half of the tested prompts, the MLP adds next to nothing to the wrong answer's lead even with
    spaces, so there is nothing for another delimiter to switch off. On the remaining prompts, or on all if none
    remains, it typically adds {{ by_delimiter(pushes) }}.
  key: On at least half of the prompts, the MLP hardly favours the wrong answer even with spaces.
writer_pushes:
  sentence: The MLP that writes the wrong answer changes that answer's lead over the correct count by
    {{ by_delimiter(pushes) }}.
  key: With other delimiters, the MLP keeps up to {{ (100 * share_left) | fmt("z.0f") }} % of its contribution to the
    wrong answer.
delimiters_do_not_fix:
  sentence: But the other delimiters do not all fix the model's answer, so the claim does not apply.
  key: But the other delimiters do not all fix the answer.
delimiters_fix:
  sentence: Yet the other delimiters fix the model's answer.
  key: Yet they fix the answer.

# Claims 9 to 11.
answer_is_a_prefix: We found no length to test. Wherever the model is wrong, its answer and the count begin with the
  same digits, as 1 and 12 do.
digits_are_echoed:
  sentence: "{{ by_digit(wrong, replies) }} These replies only repeat the digit, or contain no number, so they are not
    attempts to count."
  key: On lists of a digit, the model only repeats the digit or gives no number.
digit_answers:
  sentence: "{{ by_digit(wrong, replies) }} The test leaves out replies that only repeat the digit."
  key: The model tries to count {{ attempts | length }} of {{ counted(replies.values() | map("length") | sum, "list") }}
    of a digit, and otherwise repeats the digit or gives no number. In {{ attempts.count(wrong) }} of those tries it
    answers {{ wrong }}, as it wrongly does for words.
miscounts_plain_list: The claim is about models that can count a repeated word, and this one miscounts a list of {{ n }}
  words.
miscounts_nearby_lengths: The model is correct at only {{ correct }} of the {{ lengths }} lengths around {{ n }} words,
  so its answer of {{ n }} may not come from counting.
intruder_answers:
  sentence: "{% if replies %}For lists of {{ listed(replies) }} words that include one intruder, the model answers
    {{ listed(replies.values()) }}.{% else %}No list with an intruder was tried.{% endif %}"
  key: The model miscounts {{ missed }} of {{ counted(replies | length, "list") }} with one other word in them.
intruder_attention:
  sentence: In {{ counted(layers, "layer") }} it attends disproportionately to the
    intruder{{ ", compared with the same position of a plain list" if controlled }}.
  key: It attends disproportionately to that word in {{ counted(layers, "layer") }}.
needs_both_precisions: This test needs the exhibit routing-robustness in both bf16 and fp32.
lock_in_layers:
  sentence: In {{ runs }} runs with different precisions and seeds, the wrong answer is written at layer
    {{ layers | map("text") | join(" or ") }}.
  key: The wrong answer is written at layer {{ layers | map("text") | join(" or ") }}.
lock_in_nearly_ties:
  sentence: But another layer nearly ties with it, so rounding decides whether the runs agree.
  key: But rounding could give another layer.
