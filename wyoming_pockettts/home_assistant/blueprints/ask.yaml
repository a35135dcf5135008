blueprint:
  name: Ask with Pocket TTS
  description: Makes a script that asks a question on a voice satellite. It needs the script Say.
  domain: script
  homeassistant:
    min_version: 2025.7.0

description: >-
  Asks a question on a voice satellite. The response has the answer, or the reason why there is none.
icon: mdi:chat-question
mode: parallel
max: 50
# Only a run's trace tells the server of a field that was given under an unknown name.
trace:
  stored_traces: 100
fields:
  message:
    name: Question
    required: true
    selector:
      text:
        multiline: true
  areas:
    name: Areas
    description: With no areas or satellites, it is asked where someone is.
    selector:
      area:
        multiple: true
  speakers:
    name: Satellites
    selector:
      entity:
        multiple: true
        filter:
          domain: assist_satellite
  occupied:
    name: Only rooms that are occupied
    selector:
      boolean:
  answers:
    name: Answers
    description: Leave it out for yes and no.
    selector:
      object:
        multiple: true
        label_field: id
        fields:
          id:
            label: Name in the response
            required: true
            selector:
              text:
          sentences:
            label: What people may say, without punctuation
            required: true
            selector:
              text:
                multiple: true
  chime:
    name: Chime
    selector:
      text:
  chime_file:
    name: Chime from your media
    selector:
      media:
        accept: [audio/*]
  voice:
    name: Voice
    selector:
      text:
  language:
    name: Language
    selector:
      text:
  speaker_volume:
    name: Speaker volume
    selector:
      number:
        min: 0
        max: 1
        step: 0.05
  quiet:
    name: In quiet hours
    description: What happens to this question then, in place of what you have set for all.
    selector:
      select:
        options:
          - {value: lower, label: Ask it softly}
          - {value: drop, label: Drop it}
          - {value: ignore, label: Ask it as usual}
  expires:
    name: Expires after
    description: It is dropped if it cannot start within this time, which is two minutes unless set.
    selector:
      number:
        min: 1
        max: 86400
        mode: box
        unit_of_measurement: seconds

sequence:
  - alias: Gather the fields
    variables:
      request: >-
        {% set found = namespace(fields=[]) %}
        {% for name, value in dict(
             id=id, message=message, text=question | default(text), answers=answers, voice=voice,
             language=language, speed=speed, volume=volume, speaker_volume=speaker_volume,
             chime=chime, chime_file=chime_file, end_chime=end_chime, end_chime_file=end_chime_file,
             priority=priority, repeat=repeat, repeat_every=repeat_every, quiet=quiet,
             until=until, until_state=until_state).items() if value is defined %}
          {% set found.fields = found.fields + [(name, value)] %}
        {% endfor %}
        {% set named = namespace(rooms=[]) %}
        {% for name, value in dict(
             targets=targets, target=target,
             areas=areas, area=area, area_id=area_id, rooms=rooms, room=room,
             floors=floors, floor=floor, floor_id=floor_id,
             labels=labels, label=label, label_id=label_id,
             speakers=speakers, speaker=speaker, entity_id=entity_id, device_id=device_id,
             media_player=media_player, media_player_entity_id=media_player_entity_id,
             media_players=media_players, player=player, players=players, entity=entity,
             entities=entities, device=device, devices=devices, satellite=satellite,
             satellites=satellites, group=group, groups=groups, location=location, zone=zone,
             where=where, area_name=area_name, exclude=exclude).items()
           if value is defined and value is not callable
           and not (name in ("areas", "speakers") and value in ([], none)) %}
          {% set named.rooms = named.rooms + [(name, value)] %}
        {% endfor %}
        {{ dict(found.fields + named.rooms, ask=true, wait_until_said=true,
                called_by=this.entity_id, began=now().timestamp(),
                occupied=occupied | default(not named.rooms),
                expires=expires | default(86400 if occupied | default == "wait" else 120, true)) }}
  - action: script.pockettts_say
    data: "{{ request }}"
    response_variable: asked
  - variables:
      result: >-
        {% set outcomes = asked.outcomes %}
        {% set heard = outcomes | selectattr("answer", "defined") | selectattr("answer") | first | default(none) %}
        {% set why = ((outcomes | selectattr("times_said") | list)
                      + (outcomes | rejectattr("code", "eq", "unoccupied") | list)
                      + outcomes) | map(attribute="reason") | select | first | default("Pocket TTS did not report back.") %}
        {{ dict(answered=heard is not none,
                answer=heard.answer.id if heard else none,
                sentence=heard.answer.sentence if heard else none,
                slots=heard.answer.slots if heard else {},
                satellite=heard.target if heard else none,
                reason=none if heard else why,
                outcomes=outcomes) }}
  - stop: The question has ended.
    response_variable: result
