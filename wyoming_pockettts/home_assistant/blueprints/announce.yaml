blueprint:
  name: Announce with Pocket TTS
  description: >-
    Says a message on your speakers when something happens. It needs the MQTT integration.
    The script blueprint Say with Pocket TTS does not, and has more choices.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    when:
      name: When
      selector:
        trigger:
    only_if:
      name: Only if
      default: []
      selector:
        condition:
    message:
      name: Message
      description: What to say. Templates work, and so do tags such as [pause 1s].
      selector:
        template:
    areas:
      name: Areas
      description: With no areas and no speakers, it is said everywhere.
      default: []
      selector:
        area:
          multiple: true
    speakers:
      name: Speakers
      default: []
      selector:
        entity:
          multiple: true
          filter:
            domain: [assist_satellite, media_player]
    chime:
      name: Chime
      description: A sound before the message. You can also type the name of one of your own.
      default: default
      selector:
        select:
          custom_value: true
          options: [none, default, ding, doorbell, success, error, alert]
    voice:
      name: Voice
      description: Leave it empty for the default voice.
      default: ""
      selector:
        text:
    urgent:
      name: Urgent
      description: Interrupts other announcements, and ignores quiet hours.
      default: false
      selector:
        boolean:
    topic:
      name: MQTT topic
      description: Change it only if you have changed the server's mqtt_topic.
      default: pockettts
      selector:
        text:

mode: queued
triggers: !input when
conditions: !input only_if
actions:
  - variables:
      message: !input message
      chosen_areas: !input areas
      speakers: !input speakers
      chime: !input chime
      voice: !input voice
      urgent: !input urgent
      topic: !input topic
  - action: mqtt.publish
    data:
      topic: "{{ topic }}/say"
      qos: 1
      payload: >-
        {% set targets = chosen_areas + speakers %}
        {{ dict(
             {"text": message | string, "priority": "urgent" if urgent else "normal"},
             **dict([("targets", targets), ("voice", voice), ("chime", chime != "none" and chime)]
                    | selectattr(1))
           ) | to_json }}
