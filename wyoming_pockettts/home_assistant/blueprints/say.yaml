blueprint:
  name: Say with Pocket TTS
  description: >-
    Makes a script that any automation can use to say something on your speakers.
    It needs no MQTT broker.
  domain: script
  homeassistant:
    min_version: 2024.10.0

description: Says a message in the rooms that you choose, or everywhere.
icon: mdi:account-voice
mode: parallel
max: 500
# Only a run's trace tells the server of a room that was given under an unknown name.
trace:
  stored_traces: 100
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
  targets:
    name: Groups and other names
    description: The names of groups or speakers on the web page of Pocket TTS.
    selector:
      text:
        multiple: true
  occupied:
    name: Only rooms that are occupied
    description: Goes by the occupancy, presence and motion sensors of each area.
    selector:
      boolean:
  wait_for_someone:
    name: Wait until someone comes
    description: It is held for up to a day, and said once in the first room that is occupied.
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
    description: A sound before the message.
    selector: &chimes
      select:
        custom_value: true
        options: [default, ding, doorbell, success, error, alert]
  end_chime:
    name: Chime at the end
    selector: *chimes
  chime_file:
    name: Chime from your media
    description: A file of the media folder, in place of the chime.
    selector: &media
      media:
        accept: [audio/*]
  end_chime_file:
    name: Chime at the end from your media
    selector: *media
  voice:
    name: Voice
    selector:
      text:
  language:
    name: Language
    description: A code such as de.
    selector:
      text:
  speed:
    name: Speed
    description: A factor. Below 1 is slower.
    selector:
      number:
        min: 0.25
        max: 4
        step: 0.05
        mode: box
  priority:
    name: Priority
    description: >-
      A high message, such as a doorbell, goes before normal ones. An urgent one is an alarm: it
      also ignores quiet hours and muting, and is said loudly.
    selector:
      select:
        options: [normal, high, urgent]
  quiet:
    name: In quiet hours
    description: What happens to this message then, in place of what you have set for all.
    selector:
      select:
        options:
          - {value: lower, label: Say it softly}
          - {value: hold, label: Hold it until they end}
          - {value: drop, label: Drop it}
          - {value: ignore, label: Say it as usual}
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
  until:
    name: Until this changes
    description: The message and its repeats end when this entity changes.
    selector:
      entity:
  until_state:
    name: Until it has this state
    description: A state such as on. Other changes of that entity then do not count.
    selector:
      text:
  expires:
    name: Expires after
    description: It is dropped if it cannot start within this time.
    selector: *seconds
  id:
    name: Name
    description: A word such as washing, by which the action Stop Pocket TTS can end the message.
    selector:
      text:
  link:
    name: Give a link instead of playing it
    description: The response has the url, which lasts an hour, and the duration. Choose no rooms.
    selector:
      select:
        options: [mp3, wav]
  wait_until_said:
    name: Wait until it has been said
    description: >-
      It is on unless you turn it off, or the message waits for someone or for a change. For a
      repeated message, it waits for the last time.
    default: true
    selector:
      boolean:

sequence:
  - alias: Gather the fields
    variables:
      usual_expiry: 600
      # A script cannot list what it was given, so each name is asked for. One that was left out
      # is undefined, or a template function such as areas.
      request: >-
        {% if handed_over is defined %}
          {{ handed_over }}
        {% else %}
          {% set token = "say-" ~ now().strftime("%j%H%M%S%f-") ~ range(99999) | random %}
          {% set found = namespace(fields=[("id", token)]) %}
          {% set occupied = "wait" if wait_for_someone | default(false) | bool(false) else occupied %}
          {% for name, value in dict(
               id=id, message=message, text=text, voice=voice, language=language, speed=speed,
               volume=volume, speaker_volume=speaker_volume, chime=chime, end_chime=end_chime,
               priority=priority, repeat=repeat, repeat_every=repeat_every, expires=expires,
               quiet=quiet, until=until, until_state=until_state, occupied=occupied,
               ask=ask, answers=answers, link=link,
               chime_file=chime_file, end_chime_file=end_chime_file,
               targets=targets, target=target,
               areas=areas, area=area, area_id=area_id, rooms=rooms, room=room,
               floors=floors, floor=floor, floor_id=floor_id,
               labels=labels, label=label, label_id=label_id,
               speakers=speakers, speaker=speaker, entity_id=entity_id, device_id=device_id,
               media_player=media_player, media_player_entity_id=media_player_entity_id,
               media_players=media_players, player=player, players=players, entity=entity,
               entities=entities, device=device, devices=devices, satellite=satellite,
               satellites=satellites, group=group, groups=groups, location=location, zone=zone,
               where=where, area_name=area_name, exclude=exclude,
               chime_path=chime_path, end_chime_path=end_chime_path, volume_level=volume_level,
               tts_speed=tts_speed, tts_playback_speed=tts_playback_speed, tts_pitch=tts_pitch,
               offset=offset, delay=delay, final_delay=final_delay, crossfade=crossfade,
               join_players=join_players, audio_conversion=audio_conversion, tld=tld,
               options=options).items()
             if value is defined and value is not callable
             and not (name in ("areas", "floors", "labels", "speakers") and value in ([], none))
             and not (name == "id" and value in ("", none)) %}
            {% set plain = value is none or value is number or value is iterable %}
            {% set found.fields = found.fields + [(name, value if plain else value | string)] %}
          {% endfor %}
          {{ dict(token=token, began=now().timestamp(), fields=dict(found.fields)) }}
        {% endif %}
      lingers: "{{ request.fields.get('occupied') == 'wait' or not not request.fields.get('until') }}"
      waits: "{{ not not request.fields.get('link') or wait_until_said | default(not lingers) | bool(true) }}"
      seconds: >-
        {% set given = request.fields.get("expires") %}
        {% set number = given | float(as_timestamp(given | string, 0)) %}
        {{ usual_expiry if number <= 0 else number if number < 1e9 else number - request.began }}
  - alias: Send it until the server has taken it
    repeat:
      until: "{{ now().timestamp() - request.began >= seconds }}"
      sequence:
        # The server says a token once, however often it comes, and answers with its state.
        - event: pockettts_say
          event_data:
            token: "{{ request.token }}"
            age: "{{ 0 if repeat.first and handed_over is undefined else [(now().timestamp() - request.began) | round(1), 0] | max }}"
            # The run whose trace has the caller's fields, which is Ask's for a question.
            script: "{{ called_by | default(this.entity_id) }}"
            began: "{{ began if called_by is defined else request.began }}"
            fields: "{{ request.fields }}"
        - wait_for_trigger:
            - trigger: event
              event_type: pockettts_taken
              event_data:
                token: "{{ request.token }}"
            - trigger: event
              event_type: pockettts_stop
              id: stop
          timeout: 2
        - choose:
            - alias: It was refused, or has ended already
              conditions: "{{ waits and wait.completed and wait.trigger.event.data.get('finished') == true }}"
              sequence: &ended
                - variables:
                    result: >-
                      {% set end = wait.trigger.event.data %}
                      {% set made = end.outcomes | map(attribute="link") | select | first | default({}) %}
                      {{ dict(made, id=request.fields.id, said=end.said, outcomes=end.outcomes) }}
                - stop: It has ended.
                  response_variable: result
            - alias: It was taken
              conditions: "{{ wait.completed and wait.trigger.id != 'stop' }}"
              sequence:
                - alias: Wait for its end
                  repeat:
                    while: >-
                      {% set fields = request.fields %}
                      {% set each = seconds + fields.get("repeat_every") | float(10) + 600 %}
                      {{ waits and now().timestamp() - request.began < (86400 if lingers else 0) + fields.get("repeat") | int(1) * each }}
                    sequence:
                      - event: pockettts_say
                        event_data:
                          token: "{{ request.token }}"
                          age: "{{ [(now().timestamp() - request.began) | round(1), 0] | max }}"
                          fields: "{{ request.fields }}"
                      - wait_for_trigger:
                          - trigger: event
                            event_type: pockettts_taken
                            event_data:
                              token: "{{ request.token }}"
                              finished: true
                        timeout: 30
                      - if: "{{ wait.completed }}"
                        then: *ended
                - variables:
                    result: "{{ dict(id=request.fields.id, **(dict(said=false, outcomes=[]) if waits else {})) }}"
                - stop: It has been taken.
                  response_variable: result
            # Only the server can tell a Stop for everything from one with a mistyped field.
            - alias: It was stopped before the server had it
              conditions: >-
                {% set sent = wait.trigger.event.data if wait.completed else dict(age=1) %}
                {% set stop = sent.get("fields", sent) %}
                {% set doubtful = "script" in sent and "id" not in stop %}
                {{ not doubtful and not sent.get("age") and stop | reject("eq", "id") | list == []
                   and stop.get("id", request.fields.id) | string == request.fields.id | string }}
              sequence:
                - variables:
                    result:
                      id: "{{ request.fields.id }}"
                      said: false
                      outcomes:
                        - target: null
                          label: null
                          status: cancelled
                          times_said: 0
                          code: stopped
                          reason: It was stopped before Pocket TTS had answered.
                - stop: It was stopped.
                  response_variable: result
            - alias: The caller does not wait, so another run goes on sending
              conditions: "{{ not waits and handed_over is undefined }}"
              sequence:
                - action: script.turn_on
                  target:
                    entity_id: "{{ this.entity_id }}"
                  data:
                    variables:
                      handed_over: "{{ request }}"
                      wait_until_said: false
                - variables:
                    result:
                      id: "{{ request.fields.id }}"
                - stop: It is still being sent.
                  response_variable: result
  - variables:
      outcome:
        target: null
        label: null
        status: failed
        times_said: 0
        code: no_answer
        reason: Pocket TTS did not answer. Check that it runs, with announcements on.
      result:
        id: "{{ request.fields.id }}"
        said: false
        outcomes: "{{ [outcome] }}"
  - event: pockettts_event
    event_data:
      id: "{{ request.fields.id }}"
      text: "{{ ((request.fields.get('message') or request.fields.get('text') or '') | string)[:200] }}"
      priority: "{{ request.fields.get('priority') or 'normal' }}"
      target: null
      label: null
      status: failed
      code: no_answer
      reason: "{{ outcome.reason }}"
      times_said: 0
      finished: true
      outcomes: "{{ [outcome] }}"
  - if: "{{ request.fields.get('priority') == 'urgent' }}"
    then:
      - action: persistent_notification.create
        data:
          notification_id: pockettts_unanswered_alarm
          title: An alarm was not played
          message: "{{ outcome.reason }}"
  - stop: The server did not answer.
    response_variable: result
