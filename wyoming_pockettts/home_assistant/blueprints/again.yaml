blueprint:
  name: Say it again with Pocket TTS
  description: Makes a script that repeats the last announcement.
  domain: script
  homeassistant:
    min_version: 2024.10.0

description: Repeats what was last said in some rooms, or the last message of all where it was said.
icon: mdi:repeat
mode: parallel
# Only a run's trace tells the server of a field that was given under an unknown name.
trace:
  stored_traces: 100
fields:
  areas:
    name: Areas
    selector:
      area:
        multiple: true
  speakers:
    name: Speakers
    selector:
      entity:
        multiple: true
        filter:
          domain: [assist_satellite, media_player]

# It is sent once: after a restart of the server, nobody is still waiting for it.
sequence:
  - alias: Gather the fields
    variables:
      request: >-
        {% set found = namespace(fields=[]) %}
        {% for name, value in dict(
             id=id, targets=targets, target=target,
             areas=areas, area=area, area_id=area_id, rooms=rooms, room=room,
             floors=floors, floor=floor, floor_id=floor_id,
             labels=labels, label=label, label_id=label_id,
             speakers=speakers, speaker=speaker, entity_id=entity_id, device_id=device_id,
             media_player=media_player, media_player_entity_id=media_player_entity_id).items()
           if value is defined and value is not callable
           and not (name in ("areas", "speakers") and value == []) %}
          {% set found.fields = found.fields + [(name, "" if name == "id" and value is none else value)] %}
        {% endfor %}
        {{ dict(token="again-" ~ now().strftime("%j%H%M%S%f-") ~ range(99999) | random,
                began=now().timestamp(), fields=dict(found.fields)) }}
  - event: pockettts_again
    event_data:
      token: "{{ request.token }}"
      script: "{{ this.entity_id }}"
      began: "{{ request.began }}"
      fields: "{{ request.fields }}"
