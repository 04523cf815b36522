# The sentences for the reasons that this paper's rules give. report/templates/wording.yaml explains the format.
macros: |
  {% macro mean(score, spec="z.2f") %}{{ score.value | fmt(spec) }}{% if score.has_interval %}
    ({{ score.low | fmt(spec) }} to {{ score.high | fmt(spec) }}){% endif %}{% endmacro %}
  {% macro tokens(search, place=none) %}{% set role, window = place or search.place %}{{ {
    "item": "the objects" if search.vision else "the items", "separator": "the separators",
    "separator_alone": "the separators (read as the count before them)", "both": "the items with their separators",
    "background": "the background", "scattered": "scattered background tokens"}[role] }}
    {%- if window == "paper" %} at the paper's depth{% elif window != "all" %}
    {% set ends = window[1:].split("-") | unique | list %}
    at layer{{ "s" if ends[1:] }} {{ ends | join(" to ") }}{% endif %}{% endmacro %}
  {% macro carriers(search) %}the {{ "background tokens" if search.vision else "commas" }}{% endmacro %}

# Why a claim cannot be tested, and where it was tested.
cannot_count: The model does not do the task. On counts of two to {{ "five" if few else "nine" }} with the question
  {{ layout }}, it gives the correct count a probability of {{ p | fmt }}, and the test requires {{ least | fmt("g") }}.
only_to_five: Only counts up to five were tested, because the model cannot count six to nine.
patching_does_not_work: Even patching in a whole list or image raises the probability of its count by only
  {{ effect.value | fmt }}, so no part of one could show the required effect of {{ least | fmt("g") }}.
countscope_reads_nothing:
  sentence: CountScope reads no count from single tokens of this model. It does best in {{ tokens(search) }}, where the
    count's probability is {{ effect.value | fmt }} above the control.
  key: CountScope reads no count (at best {{ effect.value | fmt }} above the control)
no_search: There are too few samples to search other tokens and layers than the paper's.
at_papers_place: These are the paper's tokens and layers.
at_best_place: That is the best of the {{ search.searched }} places that we searched, and not the paper's
  ({{ tokens(search, search.papers_place) }}).
best_place: "{{ tokens(search) }}"

# What is true instead, if a claim about items passes its test only in other tokens.
total_held_by: the last of {{ carriers(search) }} holds the total
position_held_by: "{{ carriers(search) }} hold the position"
greatest_held_by: the answer is the greatest count that {{ carriers(search) }} hold
shift_works_in: the shift works in {{ carriers(search) }}

# The paper's tests, in the order of the claims.
context_and_question: Zeroing the list or image lowers the correct count's probability by {{ mean(zeroed[0]) }}, and
  zeroing the question by {{ mean(zeroed[1]) }}. Swapping the list or image has a causal influence (CI) of
  {{ mean(swapped[0]) }}, and swapping the question has {{ mean(swapped[1]) }}.
items_zeroed: Zeroing the last item lowers the correct count's probability by {{ mean(last) }}, and zeroing another item
  by {{ mean(other) }}.
regions_decoded: On {{ grid }}×{{ grid }} tokens, CountScope gives the count a probability of {{ mean(background) }}
  from the background and {{ mean(objects) }} from the objects.
position_decoded: CountScope gives an item's own position a mean probability of {{ mean(p) }}.
continued_ci: With two patched items (k = 2), the causal influence (CI) is {{ mean(first) }} with the question first,
  and {{ mean(last) }} with the question last.
greatest_ci: With two patched items (k = 2), the causal influence (CI) is {{ mean(larger) }} if the source has the
  larger count, and {{ mean(smaller) }} if it has the smaller.
grouped_decoded: When items are grouped by type, CountScope reads the count of the last item's type with a probability
  of {{ mean(of_type) }}, and the total with {{ mean(total) }}.
interrupted_decoded: When another type interrupts, it reads the count of the type or of its last group with
  {{ mean(of_type) }}, and the total with {{ mean(total) }}.
few_numbers_vary: Only {{ numbers }} of the nine numbers change in probability with depth, too few to show an order.
shift_ci: Adding the difference of two positions' states at the paper's depth has a mean causal influence (CI) of
  {{ mean(ci) }}.
animal_shift_ci: On lists of animals it has {{ mean(ci) }}.
separator_drop: Copying the first separator's states to every separator lowers the correct count's probability by
  {{ mean(drop) }}.
last_object_decoded: CountScope reads the total from the last object with a probability of {{ mean(five) }} for five
  objects, and {{ mean(eight) }} for eight.

# Our tests, in the order of the claims. The control is the same patch from a donor that has another count.
context_swapped:
  sentence: Swapping in another list or image raises the probability of its count by {{ mean(effect) }}
    above the control.
  key: Swapping the list or image raises its count's probability by {{ effect.value | fmt }}
question_swapped:
  sentence: Swapping in that prompt's question raises it by {{ mean(effect) }}.
  key: Swapping the question raises its count's probability by {{ effect.value | fmt }}
neither_swap_works: In offline patching, neither swap affects the answer.
last_token_patched:
  sentence: Patching in the last token of {{ tokens(search) }} from a longer list raises the probability of that list's
    count by {{ mean(effect) }} above the control.
  key: Patching the last token raises its count's probability by {{ effect.value | fmt }}
region_effects:
  sentence: The probability that CountScope gives the count is {{ mean(objects) }} above the control from the objects,
    and {{ mean(background) }} from equally many background tokens
    ({{ "the last" if role == "background" else "scattered" }} ones).
  key: The effect is {{ background.value | fmt }} from the background and {{ objects.value | fmt }} from the objects
neither_region_works: Both are too small to count as effects, so they cannot be compared.
last_token_carries_count: Yet patching between lists shows that the last token of {{ tokens(search) }} carries a count.
position_effect:
  sentence: In {{ tokens(search) }}, CountScope gives a token's own position a probability of {{ p | fmt }}, which is
    {{ mean(effect) }} above the control.
  key: A token's position is read with a probability {{ effect.value | fmt }} above the control
count_continues:
  sentence: With the question first, patching {{ tokens(search) }} raises the probability of the continued count by
    {{ mean(effect) }} above the control.
  key: The patch raises the continued count's probability by {{ effect.value | fmt }}
layouts_not_comparable: This cannot be compared with prompts that have the question last.
question_last_at_ceiling: With the question last the effect is {{ mean(last) }}, too near 1 for another to exceed it.
question_last:
  sentence: With the question last the effect is {{ mean(last) }}.
  key: The effect is {{ first.value | fmt }} with the question first and {{ last.value | fmt }} with it last
longer_source:
  sentence: Patching {{ tokens(search) }} at the end from a source with a larger count raises that count's probability
    by {{ mean(effect) }} above the control.
  key: Patching in a larger count raises its probability by {{ effect.value | fmt }}
shorter_source:
  sentence: With a smaller source, the probability of the greatest remaining count rises by {{ mean(effect) }}.
  key: Patching in a smaller count raises the greatest remaining count's probability by {{ effect.value | fmt }}
too_few_grouped_lists: There are too few grouped lists for one to serve as another's control. Use more samples.
type_counts:
  sentence: >-
    {% if lists == "grouped" %}When items are grouped by type, CountScope reads the type's count from the last token of
    {{ tokens(search) }} with a probability {{ mean(claimed) }} above the control, and the total with {{ mean(rival) }}.
    {% else %}When another type interrupts, the effect is {{ mean(claimed) }} for the last group's count and
    {{ mean(rival) }} for the whole type's.{% endif %}
  key: The effect is {{ claimed.value | fmt }} for the {{ "type" if lists == "grouped" else "last group" }}'s count and
    {{ rival.value | fmt }} for the {{ "total" if lists == "grouped" else "whole type's" }}
neither_is_read: Both are too small to compare.
too_few_counts_read: In {{ tokens(search) }}, CountScope reads only {{ counts }} of the counts, and testing their order
  requires three.
counts_read_in: The counts are read in {{ tokens(search) }}.
shift_effect:
  sentence: Adding the mean difference of two positions' states to {{ tokens(search) }} raises the probability of the
    shifted count by {{ mean(effect) }} above the control.
  key: The shift raises the shifted count's probability by {{ effect.value | fmt }}
animal_shift_effect:
  sentence: Adding the difference from lists of fruits to a list of animals raises it by {{ mean(effect) }}.
  key: On animals, the shift raises the shifted count's probability by {{ effect.value | fmt }}
separator_effect:
  sentence: With the last separator's states copied to every separator, the correct count has a probability of
    {{ p | fmt }}. Copying the first separator's states instead lowers it by {{ mean(effect) }}.
  key: Copying the first separator instead of the last lowers the correct count's probability by
    {{ effect.value | fmt }}
any_copy_does_damage: So copying either separator damages the answer, whichever count it holds.
last_object_effects:
  sentence: From the last object and the tokens around it, CountScope reads the total with a probability {{ mean(few) }}
    above the control for three to five objects, and {{ mean(many) }} for seven to nine.
  key: The effect is {{ few.value | fmt }} for up to five objects and {{ many.value | fmt }} for seven or more
nothing_to_lose: The effect is too small even for few objects, so there is nothing that could fade.

# Both tests of claims 8 and 12.
count_depths:
  sentence: As more layers are patched, the count {% for n in layers %}{{ n }} {{ "appears" if loop.first }} at layer
    {{ layers[n] }}{{ "." if loop.last else "," }} {% endfor %} The rank correlation of count and layer is
    {{ correlation | fmt }}.
  key: Count and layer have a rank correlation of {{ correlation | fmt }}
crowded_images:
  sentence: The model counts {{ mean(bands, "z.0f") }} % of crowded images correctly when they are cut into bands, and
    {{ mean(steps, "z.0f") }} % with a chain of thought.
  key: Accuracy is {{ bands.value | fmt(".0f") }} % with bands and {{ steps.value | fmt(".0f") }} % with a
    chain of thought
floor_or_ceiling: Both are too close to 0 %, or both to 100 %, to be compared.
