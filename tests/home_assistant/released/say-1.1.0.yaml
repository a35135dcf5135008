blueprint:
  name: Say with Pocket TTS
  description: >-
    Makes a script that any automation can use to say something on your speakers.
    It needs no MQTT broker.
  domain: script
  homeassistant:
    min_version: 2024.10.0

mode: parallel
max: 100
fields:
  message:
    name: Message
    description: What to say. Tags such as [pause 1s] work. Leave it out to play only a chime.
    selector:
      text:
        multiline: true
  areas:
    name: Areas
    description: With no areas, floors, labels or speakers, it is said everywhere.
    selector:
      area:
        multiple: true
  floors:
    name: Floors
    selector:
      floor:
        multiple: true
  labels:
    name: Labels
    selector:
      label:
        multiple: true
  speakers:
    name: Speakers
    selector:
      entity:
        multiple: true
        filter:
          domain: [assist_satellite, media_player]
  occupied:
    name: Only rooms that are occupied
    description: Goes by the occupancy, presence and motion sensors of each area.
    selector:
      boolean:
  speaker_volume:
    name: Speaker volume
    description: From 0 to 1. Each speaker goes back to its own volume afterwards.
    selector:
      number:
        min: 0
        max: 1
        step: 0.05
  chime:
    name: Chime
    description: A sound before the message. You can also type the name of one of your own.
    selector: &chimes
      select:
        custom_value: true
        options: [default, ding, doorbell, success, error, alert]
  end_chime:
    name: Chime at the end
    selector: *chimes
  voice:
    name: Voice
    selector:
      text:
  language:
    name: Language
    description: A code such as de.
    selector:
      text:
  priority:
    name: Priority
    description: An urgent message interrupts others, ignores quiet hours and is said loudly.
    selector:
      select:
        options: [normal, urgent]
  repeat:
    name: Times to say it
    selector:
      number:
        min: 1
        max: 1000
        mode: box
  repeat_every:
    name: Repeat every
    description: From the start of one time to the start of the next. It is 10 seconds unless set.
    selector: &seconds
      number:
        min: 1
        max: 86400
        mode: box
        unit_of_measurement: seconds
  expires:
    name: Expires after
    description: It is dropped if it cannot start within this time.
    selector: *seconds
  id:
    name: Name
    description: A word such as washing. The event pockettts_stop with this id ends the message.
    selector:
      text:
  wait_until_said:
    name: Wait until it has been said
    description: It is on unless you turn it off. For a repeated message, it waits for the last time.
    default: true
    selector:
      boolean:

sequence:
  - variables:
      key: "{{ id | default('') or 'say-' ~ now().strftime('%H%M%S%f-') ~ range(9999) | random }}"
      waits: "{{ wait_until_said | default(true) | bool(true) }}"
      times: "{{ repeat | default(1) | int(1) }}"
      # Left out, areas, floors and labels are the template functions of those names.
      targets: >-
        {% set found = namespace(names=[]) %}
        {% for prefix, chosen in [("area:", areas), ("floor:", floors), ("label:", labels),
                                  ("", speakers | default([]))] %}
          {% for name in ([chosen] if chosen is string or chosen is number
                          else chosen if chosen is iterable else []) %}
            {% set found.names = found.names + [prefix ~ name] %}
          {% endfor %}
        {% endfor %}
        {{ found.names }}
  # The wait for the end begins before the message is sent, so that a quick end is not missed.
  - parallel:
      - if: "{{ waits }}"
        then:
          - wait_for_trigger:
              - trigger: event
                event_type: pockettts_event
                event_data:
                  id: "{{ key }}"
                  finished: true
            timeout: "{{ times * (expires | default(600) | float(600) + repeat_every | default(10) | float(10) + 600) }}"
          - variables:
              outcomes: "{{ wait.trigger.event.data.outcomes if wait.trigger else [] }}"
              result:
                id: "{{ key }}"
                said: "{{ outcomes | selectattr('times_said') | list | count > 0 }}"
                outcomes: "{{ outcomes }}"
          - stop: It has ended.
            response_variable: result
      - sequence:
          - event: pockettts_say
            event_data:
              id: "{{ key }}"
              message: "{{ message | default('') }}"
              targets: "{{ targets }}"
              occupied: "{{ occupied | default(false) }}"
              speaker_volume: "{{ speaker_volume | default(none) }}"
              chime: "{{ chime | default(none) or none }}"
              end_chime: "{{ end_chime | default(none) or none }}"
              voice: "{{ voice | default(none) or none }}"
              language: "{{ language | default(none) or none }}"
              priority: "{{ priority | default(none) or none }}"
              repeat: "{{ times }}"
              repeat_every: "{{ repeat_every | default(none) }}"
              expires: "{{ expires | default(none) }}"
          - wait_for_trigger:
              - trigger: event
                event_type: pockettts_event
                event_data:
                  id: "{{ key }}"
            timeout: 10
          - if: "{{ not wait.completed }}"
            then:
              - variables:
                  outcome:
                    target: null
                    label: null
                    status: failed
                    times_said: 0
                    code: no_answer
                    reason: Pocket TTS did not answer. Check that it runs, with announcements on.
              - event: pockettts_event
                event_data:
                  id: "{{ key }}"
                  target: null
                  label: null
                  status: failed
                  code: no_answer
                  reason: "{{ outcome.reason }}"
                  finished: true
                  outcomes: "{{ [outcome] }}"
  - variables:
      result:
        id: "{{ key }}"
  - stop: It has been sent.
    response_variable: result
