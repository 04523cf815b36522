# The sentences for the reasons that this paper's rules give. artifact/report/templates/wording.yaml explains the format.
macros: |
  {% macro listed(values) %}{% for value in values %}{{ "no number" if value is none else value }}{{ ", " if not loop.last }}{% endfor %}{% endmacro %}
  {% macro depth(layer, n_layers) %}{{ (100 * layer / n_layers) | fmt(".0f") }} % depth{% endmacro %}
  {% macro written(layer, label, n_layers) %}{% if layer is none %}nowhere for good{% else %}at layer {{ layer }} ({{ depth(layer, n_layers) }})
    by {{ {"mlp": "the MLP", "attention": "attention"}.get(label, "neither sublayer") }}{% endif %}{% endmacro %}
  {% macro by_delimiter(pushes) %}The writer's MLP adds to the wrong answer's lead, in logits:
    {% for name, push in pushes.items() %}{{ push | fmt("+z.2f") }} with {{ name }}s{{ ", " if not loop.last }}{% endfor %}.{% endmacro %}
  {% macro by_digit(wrong, replies) %}Words get {{ wrong }}. {% for digit in replies %}Lists of {{ digit }} get {{ listed(replies[digit]) }}. {% endfor %}{% endmacro %}
  {% macro mlps(count) %}{{ count | fmt("g") }} MLP{{ "s" if count != 1 }}{% endmacro %}
replies_lack_numbers: "The model does not do the task: most of its replies hold no number."
replies_are_erratic: "The model does not do the task: its numbers neither follow the length nor settle."
no_wrong_answer: It gives no wrong number at the prompt that the tables analyse.
does_not_settle: It does not settle on a wrong number.
same_first_token: The wrong and the right number begin with the same token, so the paper's lens cannot tell them apart.
too_few_prompts: On fewer than {{ least }} prompts can the lens tell the wrong answer from the right one.
no_writer: "There is no writer: no wrong answer locks in."
writer_is_no_mlp: It is no MLP that writes the wrong answer.
writer_is_mostly_no_mlp: On most failing prompts, it is no MLP that writes the wrong answer.
other_layer_edited: The layer intervened on is {{ layer | text }}, but the wrong answer locks in at layer {{ lock_in }}.
other_depth: layer {{ layer }}, at {{ depth(layer, n_layers) }}
no_attractor: "It is not such a model: no wrong answer lasts more than {{ lengths | length }} of the lengths."
attractor:
  sentence: "It is such a model: it answers {{ answer }} at {{ lengths | length }} lengths in a row, n = {{ lengths[0] }} to {{ lengths[-1] }}."
  key: "{{ answer }} at n = {{ lengths[0] }} to {{ lengths[-1] }}"
list_tokens:
  sentence: '{{ "In the prompt" if in_prompt else "Tokenised alone" }}, {{ n }} words are {{ tokens }} tokens{% if tokens != n %}, and it answers {{ answer | text }}{% endif %}.'
  key: "{{ n }} words are {{ tokens }} tokens"
list_entropy: Entropy over the list is {{ p1 | fmt }} nats in P1 and {{ p2 | fmt }} in P2, where even attention gives {{ uniform | fmt }}.
head_entropy:
  sentence: With each head weighed by its attention to the list, a head spreads over {{ words | fmt(".1f") }} of {{ n }} words ({{ entropy | fmt }} nats).
  key: a head spreads over {{ words | fmt(".1f") }} of {{ n }} words
probe_by_layer: The probe's R² is least at layer {{ layer }}, where it is {{ r2 | fmt(".3f") }}. {% if at_writer is none %}There is no writer.{% else %}At the writer it is {{ at_writer | fmt(".3f") }}.{% endif %}
count_probe:
  sentence: In lists of one length with counts of {{ counts | join(" to ") }}, a probe at layer {{ layer }} has an R² of {{ r2.counts | fmt }} on counts that it has not seen. On words that it has not seen it has {{ r2.words | fmt }}, and untrained weights {{ untrained | fmt }}.
  key: R² {{ r2.words | fmt }} on new words, {{ untrained | fmt }} untrained
counts_fillers: But it counts the other words too, so these lists are alike to it.
only_some_layers: only layers {{ layers[0] }} to {{ layers[-1] }}
writer: The wrong answer {{ wrong }} is written {{ written(layer, label, n_layers) }}.
writers:
  sentence: The wrong answer {{ wrong }} is written {% for (layer, label), count in writers.most_common() %}{{ written(layer, label, n_layers) }} on {{ count }} of {{ writers.total() }} prompts{{ ", and " if not loop.last }}{% endfor %}.
  key: an MLP on {{ writers.elements() | selectattr(1, "eq", "mlp") | list | length }} of {{ writers.total() }} prompts
corrupted_earlier: But with MLP {{ layer }} zeroed it writes the right count, so it only reads out what that one left.
writes_correct_answers_too: But it writes the right answers too, and the count is not shown to reach it.
too_few_lengths: The wrong answer comes at fewer than two lengths that the lens can tell apart.
writer_input:
  sentence: At n = {{ listed(lengths) }}, the number entering the writer is {{ listed(entering) }}.
  key: "{{ usual }} enters at {{ entering.count(usual) }} of {{ lengths | length }} lengths"
ablation_changes_output: Zeroing the writer's MLP changes the output at n = {{ listed(lengths) }}.
ablation_moves_margin: Zeroing the writer's MLP changes no output, and moves the margin toward the right count by {{ delta | fmt("+z.2f") }} logits. More than {{ least | fmt("g") }} counts as a move.
ablations:
  sentence: The writer and any that write half as much are {{ mlps(writers) }}. Zeroing them moves the output toward the right count by {{ delta | fmt("+z.2f") }} logits, and zeroing another moves it by {{ null | fmt }}.
  key: '{{ delta | fmt("+z.1f") }} logits from {{ mlps(writers) }}'
writer_not_engaged: "{{ by_delimiter(pushes) }} With spaces it is not engaged, so nothing can switch it off."
writer_pushes:
  sentence: "{{ by_delimiter(pushes) }}"
  key: '{{ share_left | fmt("z.0%") }} of its push is left'
delimiters_do_not_fix: But the other delimiters do not all mend its answer.
delimiters_fix: Yet the other delimiters mend its answer.
answer_is_a_prefix: It fails only at lengths that begin with its wrong answer, or the reverse.
digits_are_echoed: "{{ by_digit(wrong, replies) }} These only echo the digit, or hold no number."
digit_answers:
  sentence: "{{ by_digit(wrong, replies) }}"
  key: "{{ attempts.count(wrong) }} of {{ attempts | length }} get {{ wrong }}"
miscounts_plain_list: It does not count a plain list of {{ n }}.
miscounts_nearby_lengths: It is right at only {{ correct }} of the {{ lengths }} lengths around {{ n }}, so its {{ n }} need not be a count.
intruder_answers:
  sentence: With one intruder among {{ listed(replies) }} words it answers {{ listed(replies.values()) }}.
  key: "{{ missed }} of {{ replies | length }} missed"
intruder_attention:
  sentence: It over-attends the intruder{{ ", beyond the same position of a plain list," if controlled }} in {{ layers }} layers.
  key: "{{ layers }} layers attend to it"
needs_both_precisions: It needs routing-robustness in both precisions.
lock_in_layers:
  sentence: Over {{ runs }} runs the lock-in is layer {{ layers | map("text") | join(", ") }}.
  key: layer {{ layers | map("text") | join(", ") }}
lock_in_nearly_ties: But it nearly ties, so rounding decides whether the runs agree.
