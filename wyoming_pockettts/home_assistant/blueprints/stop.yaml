blueprint:
  name: Stop Pocket TTS
  description: Makes a script that any automation can use to end announcements.
  domain: script
  homeassistant:
    min_version: 2024.10.0

description: Ends one message, the messages of some rooms, or all of them.
icon: mdi:account-voice-off
mode: parallel
max: 100
# Only a run's trace tells the server of a field that was given under an unknown name.
trace:
  stored_traces: 100
fields:
  id:
    name: Name
    description: The name that the message was given. With nothing chosen, all messages end.
    selector:
      text:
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

sequence:
  # A template that has found no id or room must not end all messages.
  - alias: Gather the fields
    variables:
      usual_expiry: 600
      request: >-
        {% if handed_over is defined %}
          {{ handed_over }}
        {% else %}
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
          {{ dict(token="stop-" ~ now().strftime("%j%H%M%S%f-") ~ range(99999) | random,
                  began=now().timestamp(), fields=dict(found.fields)) }}
        {% endif %}
  # Repeats outlast a restart of the server, so a stop must too.
  - alias: Send it until the server has taken it
    repeat:
      until: "{{ now().timestamp() - request.began >= usual_expiry }}"
      sequence:
        - event: pockettts_stop
          event_data:
            token: "{{ request.token }}"
            age: "{{ 0 if handed_over is undefined else [(now().timestamp() - request.began) | round(1), 0.1] | max }}"
            script: "{{ this.entity_id }}"
            began: "{{ request.began }}"
            fields: "{{ request.fields }}"
        - wait_for_trigger:
            - trigger: event
              event_type: pockettts_taken
              event_data:
                token: "{{ request.token }}"
          timeout: 2
        - if: "{{ wait.completed }}"
          then:
            - if: "{{ not not wait.trigger.event.data.reason }}"
              then:
                - action: persistent_notification.create
                  data:
                    notification_id: pockettts_refused_stop
                    title: Pocket TTS stopped nothing
                    message: "`{{ wait.trigger.event.data.reason | replace('`', ' ') }}`"
            - stop: It has been taken.
        - alias: The caller does not wait for a server that is away
          if: "{{ handed_over is undefined }}"
          then:
            - action: script.turn_on
              target:
                entity_id: "{{ this.entity_id }}"
              data:
                variables:
                  handed_over: "{{ request }}"
            - stop: It is still being sent.
